-- What to prune and how: configs from tables, and their validation.

local fields = require "gpumem.prune.fields"
local misuse = require "gpumem.internal.misuse"
local schedule = require "gpumem.prune.schedule"
local values = require "gpumem.internal.values"

---@class gpumem.Pattern
---@field type "unstructured"|"nm"|"block"|"row"|"column"
---@field n? integer Of nm: keeps n of every m.
---@field m? integer
---@field height? integer Of block.
---@field width? integer

---@class gpumem.ConfigFields
---@field method? "magnitude"|"wanda"|"sparse_gpt"|"sparsegpt"
---@field target_sparsity? number
---@field pattern? gpumem.Pattern|string Or "2:4", "4x4" (a block), "row", "column", "unstructured".
---@field schedule? gpumem.ScheduleFields
---@field skip_embed_layers? boolean

---@class gpumem.Config
---@field method "magnitude"|"wanda"|"sparse_gpt"
---@field target_sparsity number
---@field pattern gpumem.Pattern
---@field schedule gpumem.Schedule
---@field skip_embed_layers boolean
local Config = { __name = "gpumem.config" }
Config.__index = Config

local DEFAULT_TARGET = 0.5

-- Files written from 32-bit floats give the same sparsity in slightly different digits.
local TOLERANCE = 1e-6

local TYPE = { name = "type" }

---@type table<string, gpumem.prune.Field[]>
local PATTERNS = {
  unstructured = { TYPE },
  nm = { TYPE, { name = "n", rule = fields.COUNT }, { name = "m", rule = fields.COUNT } },
  block = {
    TYPE, { name = "height", rule = fields.COUNT }, { name = "width", rule = fields.COUNT },
  },
  row = { TYPE },
  column = { TYPE },
}

local METHODS = { magnitude = true, wanda = true, sparse_gpt = true }

-- Accepted so that entrenar's files load.
local WITHOUT_EFFECT = { "fine_tune_after_pruning", "fine_tune_steps", "fine_tune_lr" }

---@type gpumem.prune.Field[]
local FIELDS = {
  { name = "method", default = "magnitude" },
  { name = "target_sparsity", rule = fields.FRACTION },
  { name = "pattern", default = "unstructured" },
  { name = "schedule", default = { type = "one_shot" } },
  { name = "skip_embed_layers", rule = fields.BOOLEAN, default = true },
}
for _, name in ipairs(WITHOUT_EFFECT) do
  FIELDS[#FIELDS + 1] = { name = name }
end

---@param method any
---@return boolean
local function is_minitron(method)
  return type(method) == "string" and method:find("^minitron_") ~= nil
end

---@param given any
---@return any pattern, string? unknown_field
local function build_pattern(given)
  if type(given) == "string" then
    local first, sign, second = given:match("^(%d+)([:x])(%d+)$")
    if sign == ":" then
      return { type = "nm", n = tonumber(first), m = tonumber(second) }
    elseif sign == "x" then
      return { type = "block", height = tonumber(first), width = tonumber(second) }
    end
    return PATTERNS[given] and { type = given } or given
  elseif type(given) == "table" and PATTERNS[given.type] then
    return fields.take(PATTERNS[given.type], given, "pattern.")
  end
  return given
end

---@param pattern any
---@return true? ok, string? message, gpumem.Kind? kind
local function validate_pattern(pattern)
  if type(pattern) ~= "table" then
    return fields.refuse("pattern", "unstructured, row, column, N:M such as 2:4, or a block's "
      .. "size such as 4x4", pattern)
  elseif not PATTERNS[pattern.type] then
    return fields.refuse("pattern.type", "unstructured, nm, block, row or column", pattern.type)
  end
  local valid, message, kind = fields.validate(PATTERNS[pattern.type], pattern, "pattern.")
  if not valid then
    return nil, message, kind
  elseif pattern.type == "nm" and pattern.n >= pattern.m then
    return fields.refuse("pattern.n", ("below pattern.m (%d)"):format(pattern.m), pattern.n)
  end
  return true
end

---@param self gpumem.Config
---@return true? ok, string? message, gpumem.Kind? kind
local function validate_method(self)
  if is_minitron(self.method) then
    return values.fail("Unsupported", "method '%s' removes layers or channels, which gpumem does "
      .. "not do; use magnitude, wanda or sparse_gpt", self.method)
  elseif not METHODS[self.method] then
    return fields.refuse("method", "magnitude, wanda or sparse_gpt", self.method)
  end
  return true
end

---@param self gpumem.Config
---@return true? ok, string? message, gpumem.Kind? kind
local function validate_combination(self)
  local pattern, final = self.pattern.type, self.schedule.final_sparsity
  if pattern == "nm" and self.schedule.type ~= "one_shot" then
    return fields.refuse("schedule.type", "one_shot for an N:M pattern", self.schedule.type)
  elseif final and math.abs(final - self.target_sparsity) > TOLERANCE then
    return fields.refuse("target_sparsity",
      ("left out, or equal to schedule.final_sparsity (%s)"):format(final), self.target_sparsity)
  elseif self.method == "sparse_gpt" and pattern ~= "unstructured" and pattern ~= "nm" then
    return values.fail("Unsupported", "pattern.type must be unstructured or nm for the method "
      .. "sparse_gpt, not '%s'", pattern)
  end
  return true
end

---Names the first field that is wrong.
---@return true? ok, string? message, gpumem.Kind? kind
function Config:validate(...)
  misuse.no_more(0, ...)
  if type(self.schedule) ~= "table" or not self.schedule.validate then
    return fields.refuse("schedule", "a schedule, or its fields with a type", self.schedule)
  end
  local valid, message, kind = validate_method(self)
  if valid then
    valid, message, kind = validate_pattern(self.pattern)
  end
  if valid then
    valid, message, kind = self.schedule:validate()
  end
  if valid then
    valid, message, kind = fields.validate(FIELDS, self, "")
  end
  if valid then
    return validate_combination(self)
  end
  return nil, message, kind
end

---@return boolean
function Config:requires_calibration(...)
  misuse.no_more(0, ...)
  return self.method == "wanda" or self.method == "sparse_gpt" or is_minitron(self.method)
end

---What its user should be told, such as that a field has no effect.
---@return string[]
function Config:notes(...)
  misuse.no_more(0, ...)
  local notes = {}
  for _, name in ipairs(WITHOUT_EFFECT) do
    if self[name] ~= nil then
      notes[#notes + 1] = name .. " has no effect: gpumem prunes, but does not fine-tune"
    end
  end
  return notes
end

function Config:__tostring()
  if not self:validate() then
    return "gpumem.config: invalid"
  end
  local pattern = self.pattern
  if pattern.type == "nm" then
    return ("gpumem.config: %s, %d:%d"):format(self.method, pattern.n, pattern.m)
  end
  return ("gpumem.config: %s, %g%% %s"):format(self.method, 100 * self.target_sparsity,
    pattern.type == "block" and ("%dx%d blocks"):format(pattern.height, pattern.width)
    or pattern.type)
end

local config = {}

---@param given table
---@return gpumem.Config? config, string? unknown_field
function config.from_fields(given)
  local self, unknown = fields.take(FIELDS, given, "")
  if not self then
    return nil, unknown
  end
  self.method = self.method == "sparsegpt" and "sparse_gpt" or self.method
  self.pattern, unknown = build_pattern(self.pattern)
  if not unknown and type(self.schedule) == "table" then
    self.schedule, unknown = schedule.from_fields(self.schedule)
  end
  if unknown then
    return nil, unknown
  end
  if self.target_sparsity == nil then
    self.target_sparsity = type(self.schedule) == "table" and self.schedule.final_sparsity
      or DEFAULT_TARGET
  end
  return setmetatable(self, Config), nil
end

return config
