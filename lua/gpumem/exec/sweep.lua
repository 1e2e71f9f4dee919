-- All the runs of a program that one request asks for.

local open = require "gpumem.exec.launcher"
local options_of = require "gpumem.exec.options"
local sweep = require "gpumem.scenario.sweep"

---@param program string[]
---@param options gpumem.exec.Options Of the right types.
---@param hooks? gpumem.scenario.Hooks
---@return gpumem.scenario.Result? result
---@return string? message
---@return gpumem.Kind? kind
return function(program, options, hooks)
  local is_valid, why, refusal = options_of.try(options)
  if not is_valid then
    return nil, why, refusal
  end
  local launcher, message, kind = open(program, options)
  if not launcher then
    return nil, message, kind
  end
  return sweep.over(launcher, options, hooks)
end
