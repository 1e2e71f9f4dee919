-- Writes the model again with its planned tensors pruned, one at a time. Each header is copied as
-- it is, and so is every other tensor, which never reaches the device.

local prune = require "gpumem.prune"
local values = require "gpumem.internal.values"

local check = values.check

-- A layer's percentages already cover the executor's earlier work. The rest are maxima.
local SUMMED = { calibration_syscall_budget = true }
local LATEST = { detect_redundant_computation = true, detect_memory_thrashing = true }

---@class gpumem.cli.PrunedTensor
---@field name string
---@field dtype string
---@field shape integer[]
---@field layout gpumem.cli.Layout
---@field pruned integer
---@field total integer
---@field sparsity number
---@field zeros integer
---@field relative_error number The norm of the change, over the norm of the weights before.

---@class gpumem.cli.Rewrite
---@field exec gpumem.Executor
---@field config gpumem.Config
---@field tasks table<string, gpumem.cli.Task>
---@field calibration? gpumem.SafetensorsFile
---@field progress? fun(done: number, total: number, remark: string?)

---@param totals table<string, number>
---@param measurements table<string, number>
local function accumulate(totals, measurements)
  for name, value in pairs(measurements) do
    local before = totals[name] or 0
    totals[name] = SUMMED[name] and before + value or LATEST[name] and value
      or math.max(before, value)
  end
end

---@param job gpumem.cli.Rewrite
---@param task gpumem.cli.Task
---@param source table
---@param file table
---@return gpumem.PruneReport report, number relative_error
local function prune_tensor(job, task, source, file)
  local entry, options = task.entry, { transposed = task.layout == "in-out" }
  local subject = ("tensor '%s'"):format(entry.name)
  local matrix = { name = entry.name, dtype = entry.dtype, shape = task.shape }
  local weight <close> = values.check_about(subject,
    source:load(job.exec, matrix, entry.offset))
  local calibration <close> = task.calibration
    and check(job.calibration:load(job.exec, entry.name .. "." .. task.calibration))
  if calibration then
    options[task.calibration] = calibration
  end
  local report = values.check_about(subject, prune.layer(job.exec, weight, job.config, options))
  check(file:append_storage(weight))
  return report, (check(source:relative_error(entry.offset, weight)))
end

---@param model gpumem.cli.Model
---@return integer
local function data_bytes(model)
  local bytes = 0
  for _, shard in ipairs(model.shards) do
    for _, entry in ipairs(shard.entries) do
      bytes = bytes + entry.bytes
    end
  end
  return bytes
end

---@param job gpumem.cli.Rewrite
---@param model gpumem.cli.Model
---@param output gpumem.cli.Output
---@return gpumem.cli.PrunedTensor[] tensors
---@return table<string, number> measurements
return function(job, model, output)
  local tensors, measurements, done, total = {}, {}, 0, data_bytes(model)
  for _, shard in ipairs(model.shards) do
    local source <close>, file = model.reopen(shard), output:add(shard.name)
    check(file:append_range(source, 0, shard.data_start))
    for _, entry in ipairs(shard.entries) do
      local task = job.tasks[entry.name]
      if job.progress then
        job.progress(done, total, entry.name)
      end
      if task then
        local report, relative_error = prune_tensor(job, task, source, file)
        accumulate(measurements, report.measurements)
        table.insert(tensors, {
          name = entry.name, dtype = entry.dtype, shape = entry.shape, layout = task.layout,
          pruned = report.pruned, total = report.total, sparsity = report.sparsity,
          zeros = report.zeros, relative_error = relative_error,
        })
      else
        check(file:append_range(source, entry.offset, entry.bytes))
      end
      done = done + entry.bytes
    end
  end
  return tensors, measurements
end
