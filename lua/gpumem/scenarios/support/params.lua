-- Checks the parameters of a built-in scenario.

local gpumem = require "gpumem"

local params = {}

---Refuses a count below 1 or a negative amount.
---@param given table<string, any>
function params.check(given)
  for name, value in pairs(given) do
    local least = math.type(value) == "integer" and 1 or 0
    if math.type(value) and (value < least or value ~= value) then
      error(("parameter '%s' must be at least %d, not %s"):format(name, least, value), 0)
    end
  end
end

---The parameter as a number of bytes.
---@param given table<string, any>
---@param name string
---@return integer
function params.size(given, name)
  local bytes, message = gpumem._internal.parse_size(given[name])
  if not bytes or bytes == 0 then
    error(("parameter '%s': %s"):format(name, message or "it must be at least 1 byte"), 0)
  end
  return bytes
end

---The parameter `limit`, rounded up as a pool would, so that it is exact for every resource.
---@param given table<string, any>
---@return integer
function params.limit(given)
  local limit = params.size(given, "limit")
  local page = limit <= 2 << 30 and 2 << 20 or 8 << 20
  return (limit + page - 1) // page * page
end

return params
