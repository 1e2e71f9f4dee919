-- Each method and pattern as steps on an [out, in] matrix that has passed its checks. Whatever can
-- be refused comes before the first write to the weights.

local check = require("gpumem.internal.values").check
local native = require("gpumem")._internal.prune

---@class gpumem.prune.Task
---@field meter gpumem.prune.Meter
---@field weights gpumem.Storage
---@field zeros integer Among the weights, before.
---@field pattern gpumem.Pattern
---@field sparsity number
---@field calibration? gpumem.prune.Calibration
---@field keeps_zeros? boolean

---@alias gpumem.prune.Method fun(task: gpumem.prune.Task): integer, integer, boolean

---@param task gpumem.prune.Task
---@param values gpumem.Storage
---@return gpumem.Storage selection, integer count
local function select_smallest(task, values)
  local _ <close> = task.meter:timing("importance")
  local wanted = native.share(task.sparsity, values.shape[1] * values.shape[2], "round")
  local selection = task.meter:step("select", values, { wanted = wanted })
  check(task.meter.exec:synchronize())
  return selection, wanted
end

---@type gpumem.prune.Method
local function by_threshold(task)
  local selection <close>, wanted = select_smallest(task, task.weights)
  local _ <close> = task.meter:timing("mask")
  local cleared = task.meter:tally("apply", task.weights, { extra = selection }).cleared
  return wanted, task.zeros + cleared, cleared > 0
end

---N:M, and Wanda's rows, which are runs as long as a row.
---@type gpumem.prune.Method
local function by_runs(task)
  local _ <close> = task.meter:timing("mask")
  local rows, columns = table.unpack(task.weights.shape)
  local length = task.pattern.m or columns
  local wanted = task.pattern.m and length - task.pattern.n
    or native.share(task.sparsity, columns, "floor")
  local cleared = wanted == 0 and 0 or task.meter:tally("runs", task.weights, {
    extra = task.calibration and task.calibration.norms, wanted = wanted, width = length,
  }).cleared
  return rows * columns // length * wanted, task.zeros + cleared, cleared > 0
end

---@param task gpumem.prune.Task
---@param height integer
---@param width integer
---@return gpumem.Storage
local function score_groups(task, height, width)
  local _ <close> = task.meter:timing("importance")
  return task.meter:step("score_groups", task.weights,
    { extra = task.calibration and task.calibration.norms, height = height, width = width })
end

---Prunes the groups' scores as if they were weights, and then each group whose score is gone.
---@type gpumem.prune.Method
local function by_groups(task)
  local pattern, rows, columns = task.pattern, table.unpack(task.weights.shape)
  local height = pattern.height or pattern.type == "row" and 1 or rows
  local width = pattern.width or pattern.type == "row" and columns or 1
  local scores <close> = score_groups(task, height, width)
  local selection <close> = select_smallest(task, scores)
  local _ <close> = task.meter:timing("mask")
  task.meter:tally("apply", scores, { extra = selection })
  local tally = task.meter:tally("clear_groups", task.weights,
    { extra = scores, height = height, width = width })
  return tally.grouped, task.zeros + tally.cleared, tally.cleared > 0
end

---@param task gpumem.prune.Task
---@return gpumem.Handle hessian, integer name
local function factor(task)
  local _ <close> = task.meter:timing("importance")
  return task.calibration:factored_hessian()
end

---@type gpumem.prune.Method
local function by_sparse_gpt(task)
  local hessian <close>, name = factor(task)
  local _ <close> = task.meter:timing("mask")
  local length = task.pattern.m
  local wanted = length and length - task.pattern.n
  task.meter:note("sparse_gpt", task.weights, name, task.sparsity, task.keeps_zeros, wanted, length)
  local pruned, zeros, changed = check(native.sparse_gpt(task.weights, hessian, task.sparsity,
    task.keeps_zeros, wanted, length))
  check(task.meter.exec:synchronize())
  return pruned, zeros, changed
end

---Gives the function that prunes; it gives the count pruned, the zeros, and whether any changed.
---@param config gpumem.Config
---@return gpumem.prune.Method
local function method_of(config)
  if config.method == "sparse_gpt" then
    return by_sparse_gpt
  elseif config.pattern.type == "unstructured" then
    return config.method == "magnitude" and by_threshold or by_runs
  end
  return config.pattern.type == "nm" and by_runs or by_groups
end

return method_of
