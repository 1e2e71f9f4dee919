-- Runs clean-up code when a block exits, normally or by a Ctrl-C.

local scope = {}

---Gives a value to <close>, which then calls `action` with the error that is on its way, if any.
---@param action fun(failure: any)
---@return table
function scope.on_exit(action)
  return setmetatable({}, { __close = function(_, failure) action(failure) end })
end

---Whether this is the error by which a Ctrl-C or a worker's timeout arrives.
---@param failure any With or without a traceback.
---@return boolean
function scope.is_interruption(failure)
  return (tostring(failure) .. "\n"):find("^[^\n]*interrupted!\n") ~= nil
end

return scope
