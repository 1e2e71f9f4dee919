-- Whatever touches a driver or loads a library may crash or hang, so the doctor uses a worker.

local gpumem = require "gpumem"

---Runs `fn` in a new process.
---@param timeout number
---@param fn function Gives a value, or nil, a message and a kind.
---@param ... any
---@return any value, string? message, gpumem.Kind? kind The message does not repeat the kind.
return function(timeout, fn, ...)
  local function outcome(answered, ...)
    local value, message, kind = ...
    if not answered then
      value, message, kind = nil, ...
    end
    return value, message and (message:gsub("^%a+: ", "", 1)), kind
  end
  local worker <close>, message, kind = gpumem.worker { timeout = timeout }
  if not worker then
    return outcome(nil, message, kind)
  end
  return outcome(worker:call(fn, ...))
end
