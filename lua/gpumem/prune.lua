--- Prunes weights: schedules, configs, single layers, and a pruner that follows a schedule.

local config = require "gpumem.prune.config"
local read_config_file = require "gpumem.prune.config_file"
local schedule = require "gpumem.prune.schedule"
local values = require "gpumem.internal.values"

local prune = { schedule = schedule.constructors }

---Raises on an unknown field. Values are judged only by `validate`.
---@param fields? gpumem.ConfigFields|gpumem.Config
---@return gpumem.Config
function prune.config(fields)
  values.expect(fields or {}, "table", "a config's fields")
  local made, unknown = config.from_fields(fields or {})
  return made or error(unknown, 2)
end

---Reads a config from JSON or YAML. Values are judged only by `validate`.
---@param path string
---@return gpumem.Config? config, string? message, gpumem.Kind? kind
function prune.load_config(path)
  values.expect(path, "string", "the path")
  local fields, message, kind = read_config_file(path)
  if not fields then
    return nil, message, kind
  end
  local made, unknown = config.from_fields(fields)
  if not made then
    return values.fail("InvalidArgument", "%s: %s", path, unknown)
  end
  for _, note in ipairs(made:notes()) do
    warn(("gpumem: %s: %s"):format(path, note))
  end
  return made
end

return prune
