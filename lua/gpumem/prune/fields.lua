-- What schedules, patterns and configs share: their fields are named when they are built, and
-- judged only when they are validated.

local values = require "gpumem.internal.values"

---@class gpumem.prune.Rule
---@field wanted string
---@field holds fun(value: any): boolean

---@class gpumem.prune.Field
---@field name string
---@field rule? gpumem.prune.Rule
---@field default? any

local fields = {}

---A field that a file names and leaves empty. It takes its default, but its name must be known.
fields.EMPTY = {}

---@param least integer
---@return gpumem.prune.Rule
local function whole_from(least)
  return {
    wanted = ("a whole number, %d or more"):format(least),
    holds = function(value)
      return type(value) == "number" and math.tointeger(value) ~= nil and value >= least
    end,
  }
end

fields.STEP, fields.COUNT = whole_from(0), whole_from(1)

---@type gpumem.prune.Rule
fields.FRACTION = {
  wanted = "a number from 0 to 1",
  holds = function(value)
    return type(value) == "number" and value >= 0 and value <= 1
  end,
}

---@type gpumem.prune.Rule
fields.BOOLEAN = {
  wanted = "true or false",
  holds = function(value)
    return type(value) == "boolean"
  end,
}

---@param name string
---@param wanted string
---@param value any
---@return nil, string, gpumem.Kind
function fields.refuse(name, wanted, value)
  if value == nil or value == fields.EMPTY then
    return values.fail("InvalidArgument", "%s is missing; it must be %s", name, wanted)
  end
  return values.fail("InvalidArgument", "%s must be %s, not %s", name, wanted, values.show(value))
end

---Copies the given fields over their defaults.
---@param known gpumem.prune.Field[]
---@param given table
---@param prefix string What messages put before a field's name.
---@return table? taken, string? unknown_field
function fields.take(known, given, prefix)
  local taken, names, is_known = {}, {}, {}
  for i, field in ipairs(known) do
    local value = given[field.name]
    if value == nil or value == fields.EMPTY then
      value = field.default
    elseif math.type(value) == "float" and field.rule ~= fields.FRACTION then
      value = math.tointeger(value) or value
    end
    taken[field.name], names[i], is_known[field.name] = value, field.name, true
  end
  for _, key in ipairs(values.sorted_keys(given)) do
    if not is_known[key] then
      return nil, ("unknown field '%s%s'; the fields are %s"):format(prefix, key,
        table.concat(names, ", "))
    end
  end
  return taken
end

---@param known gpumem.prune.Field[]
---@param object table
---@param prefix string
---@return true? ok, string? message, gpumem.Kind? kind
function fields.validate(known, object, prefix)
  for _, field in ipairs(known) do
    if field.rule and not field.rule.holds(object[field.name]) then
      return fields.refuse(prefix .. field.name, field.rule.wanted, object[field.name])
    end
  end
  return true
end

return fields
