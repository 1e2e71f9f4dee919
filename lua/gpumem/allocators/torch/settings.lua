-- The settings of PyTorch's allocator that change where memory goes, by their names in
-- PYTORCH_CUDA_ALLOC_CONF.

local values = require "gpumem.internal.values"

local MiB = 1 << 20

---@class gpumem.torch.Options
---@field expandable_segments? boolean
---@field max_split_size_mb? integer At least 20.
---@field max_non_split_rounding_mb? integer At least 20.
---@field roundup_power2_divisions? integer|string A power of two, or "[256:1,512:2,>:4]".
---@field garbage_collection_threshold? number Between 0 and 1, as a part of the limit or the card.
---@field limit? integer|string The most that it may reserve.

---@class gpumem.torch.Settings
---@field is_expandable boolean
---@field max_split integer
---@field max_rounding integer
---@field divisions? integer[] For sizes from 1 MiB, from 2 MiB, from 4 MiB and so on.
---@field threshold? number
---@field limit? integer

local settings = {}

local INTERVALS = 16

---@param number any
---@return integer? exponent
local function log2(number)
  for exponent = 0, 62 do
    if number == 1 << exponent then
      return exponent
    end
  end
end

---@param value any
---@return integer[]? divisions
local function read_divisions(value)
  local list = type(value) == "string" and value:gsub("%s", ""):match("^%[(.+)%]$")
    or math.type(value) and (">:%s"):format(value)
  local divisions, last = {}, 0
  for item in (list or ""):gmatch("[^,]+") do
    local size, count = item:match("^([%d>]+):(%d+)$")
    local exponent = size == ">" and INTERVALS or log2(tonumber(size or ""))
    count = tonumber(count or "")
    if not exponent or count ~= 0 and not log2(count) then
      return nil
    end
    -- The first item holds for smaller sizes too. Those between two later items get no rounding.
    local interval = math.min(exponent + 1, INTERVALS)
    for position = (last == 0 or size == ">") and last + 1 or interval, interval do
      divisions[position] = count
    end
    last = interval
  end
  return last > 0 and divisions or nil
end

---@param value any
---@return integer? bytes
local function read_megabytes(value)
  value = math.type(value) and math.tointeger(value)
  return value and value >= 20 and math.min(value, 1 << 40) * MiB or nil
end

---For each option: the setting that it gives, what it must be, and how to read it.
---@type table<string, [string, string, fun(value: any): any]>
local OPTIONS = {
  expandable_segments = { "is_expandable", "True or False", function(value)
    return ({ [true] = true, [false] = false, True = true, False = false })[value]
  end },
  max_split_size_mb = { "max_split", "a whole number, 20 or more", read_megabytes },
  max_non_split_rounding_mb = { "max_rounding", "a whole number, 20 or more", read_megabytes },
  roundup_power2_divisions =
    { "divisions", "a power of two, or a list such as [256:1,512:2,>:4]", read_divisions },
  garbage_collection_threshold = { "threshold", "a number between 0 and 1", function(value)
    return math.type(value) and value > 0 and value < 1 and value or nil
  end },
  limit = { "limit", "a size", function(value)
    return (require("gpumem")._internal.parse_size(value))
  end },
}

---@param options gpumem.torch.Options
---@return gpumem.torch.Settings? settings, string? message
function settings.read(options)
  local read = { is_expandable = false, max_split = math.maxinteger, max_rounding = 20 * MiB }
  for _, name in ipairs(values.sorted_keys(options)) do
    local option = OPTIONS[name]
    if not option then
      return nil, ("PyTorch's allocator has no setting %s here; there are %s"):format(
        values.show(name), table.concat(values.sorted_keys(OPTIONS), ", "))
    end
    read[option[1]] = option[3](options[name])
    if read[option[1]] == nil then
      return nil, ("%s must be %s, not %s"):format(name, option[2], values.show(options[name]))
    end
  end
  return read
end

---Reads "name=value,..." or, as PyTorch spells it, "name:value,...".
---@param text string
---@return table<string, any>? options, string? message
function settings.parse(text)
  local options = {}
  local joined = text:gsub("%b[]", function(list) return (list:gsub(",", "\0")) end)
  for item in joined:gmatch("[^,]+") do
    local name, value = item:gsub("\0", ","):match("^%s*([%w_]+)%s*[=:]%s*(%S.-)%s*$")
    if not name then
      return nil, ("'%s' is not of the form name=value"):format(item:gsub("\0", ","))
    end
    local truth = ({ ["true"] = true, ["false"] = false })[value:lower()]
    options[name] = truth == nil and (tonumber(value) or value) or truth
  end
  return options
end

---@param options table<string, any>
---@param separator string Between a name and its value.
---@return string
function settings.format(options, separator)
  local items = {}
  for position, name in ipairs(values.sorted_keys(options)) do
    local value = options[name]
    items[position] = name .. separator
      .. (value == true and "True" or value == false and "False" or tostring(value))
  end
  return table.concat(items, ",")
end

return settings
