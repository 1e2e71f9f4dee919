-- Failures, and plain values as messages show them. For gpumem's own modules.

-- In a tail call, this lets a scenario's runner see whether the failure is dropped.
local fail = require("gpumem")._internal.audit.fail

local values = {}

---@param kind gpumem.Kind
---@param format string
---@param ... any
---@return nil, string, gpumem.Kind
function values.fail(kind, format, ...)
  return fail(kind .. ": " .. format:format(...), kind)
end

---@type fun(message: string?, kind: gpumem.Kind?): nil, string, gpumem.Kind
values.pass_on = fail

---A failure passed on, with the name of what it concerns after its kind.
---@param subject string
---@param message string?
---@param kind gpumem.Kind?
---@return nil, string, gpumem.Kind
function values.fail_about(subject, message, kind)
  return values.fail(kind or "Script", "%s: %s", subject, (tostring(message):gsub("^%u%a+: ", "")))
end

-- Long sequences of steps that can each fail run under `attempt`, and leave it by these three.
local Failure = {}

---@param kind gpumem.Kind
---@param format string
---@param ... any
function values.stop(kind, format, ...)
  error(setmetatable({ message = select(2, values.fail(kind, format, ...)), kind = kind }, Failure))
end

---Gives a call's results, unless they are a failure.
---@generic T
---@param value T?
---@param ... any
---@return T, any ...
function values.check(value, ...)
  if not value then
    local message, kind = ...
    error(setmetatable({ message = message, kind = kind }, Failure))
  end
  return value, ...
end

---@generic T
---@param subject string
---@param value T?
---@param message string?
---@param kind gpumem.Kind?
---@return T
function values.check_about(subject, value, message, kind)
  return value or values.check(values.fail_about(subject, message, kind))
end

---Gives what `steps` gives, or the failure that it stopped at. Other errors pass through.
---@param steps function
---@param ... any
---@return any result, string? message, gpumem.Kind? kind
function values.attempt(steps, ...)
  local finished, result = pcall(steps, ...)
  if finished then
    return result
  elseif getmetatable(result) ~= Failure then
    error(result, 0)
  end
  return fail(result.message, result.kind)
end

---LuaJIT holds an integer from 2^53 on as an FFI value.
---@param value any
---@return boolean
local function is_boxed(value)
  return type(value) --[[@as string]] == "cdata" and tostring(value):find("%dU?LL$") ~= nil
end

---@param value any
---@return boolean
function values.is_integer(value)
  if math.type then
    return math.type(value) == "integer"
  end
  return is_boxed(value) or type(value) == "number" and value % 1 == 0 and math.abs(value) < 2 ^ 53
end

---Lua's type, or for one of gpumem's handles its own, such as "storage".
---@param value any
---@return string
function values.type_of(value)
  if is_boxed(value) then
    return "number"
  end
  local metatable = type(value) == "userdata" and debug.getmetatable(value)
  return metatable and tostring(metatable.__name):match("^gpumem%.(.+)") or type(value)
end

---@param noun string
---@return string
function values.with_article(noun)
  return (noun:find("^[aeio]") and "an " or "a ") .. noun
end

---@param value any
---@return string
function values.show(value)
  if type(value) == "string" then
    return "'" .. value .. "'"
  elseif values.type_of(value) == "number" or type(value) == "boolean" then
    return value ~= value and "NaN" or tostring(value)
  end
  return value == nil and "nothing" or values.with_article(values.type_of(value))
end

---@param map table
---@return any[]
function values.sorted_keys(map)
  local keys = {}
  for key in pairs(map) do
    keys[#keys + 1] = key
  end
  table.sort(keys, function(a, b)
    return tostring(a) < tostring(b)
  end)
  return keys
end

return values
