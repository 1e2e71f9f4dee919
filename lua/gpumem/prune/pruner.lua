-- Follows a config's schedule over named weights.

local layer = require "gpumem.prune.layer"
local latest_step = require("gpumem.prune.schedule").latest_step
local misuse = require "gpumem.internal.misuse"
local roles = require "gpumem.prune.roles"
local values = require "gpumem.internal.values"

local STEP_OPTIONS = { calibration = "table", clock = "function" }

---@class gpumem.StepOptions
---@field calibration? table<string, gpumem.LayerOptions> By the weight's name.
---@field clock? fun(): number Seconds, for the latencies.

---@class gpumem.StepReport: gpumem.PruneReport
---@field layers table<string, gpumem.PruneReport>
---@field skipped string[] Embeddings, heads, routers, and those in doubt.

---@class gpumem.Pruner
---@field package exec gpumem.Executor
---@field package config gpumem.Config
---@field package weights table<string, gpumem.Storage>
---@field package names string[] Of those that it prunes, sorted.
---@field package skipped string[]
---@field package reached number The highest sparsity so far.
---@field package done number The latest of the schedule's steps that it has carried out.
---@field package is_closed? boolean
local Pruner = { __name = "gpumem.pruner" }
Pruner.__index = Pruner

local Jobs = {
  __close = function(jobs)
    for _, job in ipairs(jobs) do
      job:close()
    end
  end,
}

---@param self gpumem.Pruner
---@param name string
---@param options gpumem.StepOptions
---@return gpumem.prune.Job
local function prepare(self, name, options)
  local own = options.calibration and options.calibration[name] or {}
  return layer.prepare(self.exec, self.weights[name], self.config,
    setmetatable({ clock = own.clock or options.clock }, { __index = own }))
end

---Every layer is checked before the first is pruned.
---@param self gpumem.Pruner
---@param step number
---@param sparsity number
---@param options gpumem.StepOptions
---@return gpumem.StepReport
local function prune_all(self, step, sparsity, options)
  local jobs <close> = setmetatable({}, Jobs)
  for i, name in ipairs(self.names) do
    jobs[i] = values.check_about(name, values.attempt(prepare, self, name, options))
  end
  local sums, layers, meters = { pruned = 0, total = 0, zeros = 0 }, {}, {}
  for i, name in ipairs(self.names) do
    local report = values.check_about(name, values.attempt(jobs[i].prune, jobs[i], sparsity, true))
    for key, sum in pairs(sums) do
      sums[key] = sum + report[key]
    end
    layers[name], meters[i] = report, jobs[i].meter
  end
  self.reached, self.done = sparsity, math.max(step, self.done)
  local report = layer.report(sums, self.exec, meters) --[[@as gpumem.StepReport]]
  report.layers, report.skipped = layers, table.move(self.skipped, 1, #self.skipped, 1, {})
  return report
end

---Also prunes if the caller's loop skipped a step of the schedule, or that step failed.
---@param step integer
---@param options? gpumem.StepOptions
---@return gpumem.StepReport|false|nil report False on a step that does not prune.
---@return string? message, gpumem.Kind? kind
function Pruner:step(step, options, ...)
  misuse.no_more(2, ...)
  if self.is_closed then
    error("attempt to use a closed gpumem.pruner", 2)
  end
  misuse.expect(step, "number", "the step")
  options = options == nil and {} or options --[[@as gpumem.StepOptions]]
  misuse.raise(misuse.of_options(options, STEP_OPTIONS))
  for name, own in pairs(options.calibration or {}) do
    local what = ("calibration[%s]"):format(values.show(name))
    misuse.raise(misuse.of_options(own, layer.OPTION_TYPES, what))
    misuse.raise(not self.weights[name] and what .. " names none of the pruner's weights" or nil)
  end
  local schedule = self.config.schedule
  local due = latest_step(schedule, step)
  if not due or due <= self.done and due ~= step then
    return false
  end
  local sparsity = schedule.type == "one_shot" and self.config.target_sparsity
    or schedule:sparsity_at_step(due)
  return values.attempt(prune_all, self, due, math.max(sparsity, self.reached), options)
end

---Lets go of the executor and the weights, which stay open.
---@return true
function Pruner:close(...)
  misuse.no_more(0, ...)
  self.is_closed, self.exec, self.weights = true, nil, nil
  return true
end

function Pruner:__close()
  self:close()
end

function Pruner:__tostring()
  return ("gpumem.pruner: %d weights, %s, at %g%%"):format(#self.names, self.config.method,
    100 * self.reached)
end

---@param exec gpumem.Executor
---@param weights table<string, gpumem.Storage>
---@param config gpumem.Config Valid.
---@return gpumem.Pruner
local function new_pruner(exec, weights, config)
  local self = {
    exec = exec, config = config, weights = {}, names = {}, skipped = {}, reached = 0, done = -1,
  }
  local names, tensors = values.sorted_keys(weights), {}
  for i, name in ipairs(names) do
    tensors[i] = { name = tostring(name), shape = weights[name].shape }
  end
  local role_of = roles.of(tensors)
  for _, name in ipairs(names) do
    local is_skipped = roles.stays_dense(role_of[tostring(name)], config)
    table.insert(is_skipped and self.skipped or self.names, name)
    self.weights[name] = weights[name]
  end
  return setmetatable(self, Pruner)
end

return new_pruner
