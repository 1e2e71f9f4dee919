-- Checks the parameters of a built-in scenario.

local gpumem = require "gpumem"

local params = {}

---Refuses a count below 1 or a negative amount.
---@param run gpumem.Run
function params.check(run)
  for name, value in pairs(run.params) do
    local least = math.type(value) == "integer" and 1 or 0
    if math.type(value) and (value < least or value ~= value) then
      run:refuse(("parameter '%s' must be at least %d, not %s"):format(name, least, value))
    end
  end
end

---The parameter as a number of bytes.
---@param run gpumem.Run
---@param name string
---@return integer
function params.size(run, name)
  local bytes, message = gpumem._internal.parse_size(run.params[name])
  if not bytes or bytes == 0 then
    run:refuse(("parameter '%s': %s"):format(name, message or "it must be at least 1 byte"))
  end
  return bytes
end

---The parameter `limit`, rounded up as a pool would, so that it is exact for every resource.
---@param run gpumem.Run
---@return integer
function params.limit(run)
  local limit = params.size(run, "limit")
  local page = limit <= 2 << 30 and 2 << 20 or 8 << 20
  return (limit + page - 1) // page * page
end

return params
