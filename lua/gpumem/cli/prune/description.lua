-- What the config.json beside a model's weights says about them. Python writes Infinity, huge
-- integers and repeated keys into these files, so the text is searched and not parsed.

local files = require "gpumem.internal.files"
local system = require("gpumem")._internal.files
local values = require "gpumem.internal.values"

---@class gpumem.cli.Description: gpumem.prune.Sizes
---@field types string[] The model_type of the model and of each of its parts.
---@field widths table<integer, true> Hidden sizes.
---@field quantization? string The key that describes one.

local QUANTIZATION_KEYS = {
  "quantization_config", "quantization", "compression_config", "quant_config", "quant_method",
  "quantization_method", "quantization_bit", "quantized", "load_in_8bit", "load_in_4bit",
}
local SWITCHED_OFF = { [""] = true, null = true, none = true, ["false"] = true, ["0"] = true }

local WIDTH_KEYS = { hidden_size = true, n_embd = true, d_model = true }

---@param key string
---@return boolean
local function counts_experts(key)
  return key:find("experts$") ~= nil and not key:find("shared") or key == "num_expert"
end

---@param path string
---@return string
local function read(path)
  if not system.identify(path) then
    return ""
  end
  local text = values.check(files.read_text(path))
  if not text:find("^%s*{") or not text:reverse():find("^%s*}") then
    values.stop("Corrupt", "%s is no complete JSON object", path)
  end
  return text
end

---@param path string Of config.json, which may be absent.
---@return gpumem.cli.Description
return function(path)
  local text, self = read(path), { types = {}, experts = {}, outputs = {}, widths = {} }
  for name in text:gmatch('"model_type"%s*:%s*"([^"]*)"') do
    table.insert(self.types, name)
  end
  for key, digits in text:gmatch('"([%w_]+)"%s*:%s*"?(%d+)') do
    local set = counts_experts(key) and self.experts or WIDTH_KEYS[key] and self.widths
      or (key:find("vocab_size$") or key == "num_labels" or key == "num_classes") and self.outputs
    if set then
      set[tonumber(digits)] = true
    end
  end
  for labels in text:gmatch('"id2label"%s*:%s*{([^}]*)') do
    self.outputs[select(2, labels:gsub('"%d+"%s*:', ""))] = true
  end
  for _, key in ipairs(QUANTIZATION_KEYS) do
    for value in text:gmatch('"' .. key .. '"%s*:[%s{["]*(%w*)') do
      self.quantization = self.quantization or not SWITCHED_OFF[value:lower()] and key or nil
    end
  end
  return self
end
