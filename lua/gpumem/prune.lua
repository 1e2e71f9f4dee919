--- Prunes weights: schedules, configs, single layers, and a pruner that follows a schedule.

local config = require "gpumem.prune.config"
local layer = require "gpumem.prune.layer"
local misuse = require "gpumem.internal.misuse"
local new_pruner = require "gpumem.prune.pruner"
local read_config_file = require "gpumem.prune.config_file"
local schedule = require "gpumem.prune.schedule"
local values = require "gpumem.internal.values"
local words = require "gpumem.internal.words"

local prune = { schedule = schedule.constructors }

---Raises on an unknown field. Values are judged only by `validate`.
---@param fields? gpumem.ConfigFields|gpumem.Config
---@return gpumem.Config
function prune.config(fields, ...)
  misuse.no_more(1, ...)
  fields = fields == nil and {} or fields --[[@as table]]
  misuse.expect(fields, "table", "a config's fields")
  local made, unknown = config.from_fields(fields)
  return made or error(unknown, 2)
end

---Reads a config from JSON or YAML. Values are judged only by `validate`.
---@param path string
---@return gpumem.Config? config, string? message, gpumem.Kind? kind
function prune.load_config(path, ...)
  misuse.no_more(1, ...)
  misuse.expect(path, "string", "the path")
  local fields, message, kind = read_config_file(path)
  if not fields then
    return nil, message, kind
  end
  local made, unknown = config.from_fields(fields)
  if not made then
    return values.fail("InvalidArgument", "%s: %s", path, unknown)
  end
  for _, note in ipairs(made:notes()) do
    warn(("gpumem: %s: %s"):format(words.printable(path), note))
  end
  return made
end

---Prunes an [out, in] weight in place, to the config's target whatever its schedule. A refusal
---leaves the weight as it was.
---@param exec gpumem.Executor
---@param weight gpumem.Storage
---@param fields? gpumem.ConfigFields|gpumem.Config
---@param options? gpumem.LayerOptions
---@return gpumem.PruneReport? report, string? message, gpumem.Kind? kind
function prune.layer(exec, weight, fields, options, ...)
  misuse.no_more(4, ...)
  options = options == nil and {} or options --[[@as gpumem.LayerOptions]]
  misuse.expect(exec, "executor", "the executor")
  misuse.expect(weight, "storage", "the weight")
  misuse.raise(misuse.of_options(options, layer.OPTION_TYPES))
  return layer.prune(exec, weight, prune.config(fields), options)
end

---Follows the config's schedule over the weights.
---@param exec gpumem.Executor
---@param weights table<string, gpumem.Storage>
---@param fields? gpumem.ConfigFields|gpumem.Config
---@return gpumem.Pruner? pruner, string? message, gpumem.Kind? kind
function prune.pruner(exec, weights, fields, ...)
  misuse.no_more(3, ...)
  misuse.expect(exec, "executor", "the executor")
  misuse.expect(weights, "table", "the weights")
  for name, weight in pairs(weights) do
    misuse.expect(weight, "storage", "the weight " .. values.show(name))
  end
  local made = prune.config(fields)
  local valid, message, kind = made:validate()
  if not valid then
    return nil, message, kind
  end
  return (new_pruner(exec, weights, made))
end

return prune
