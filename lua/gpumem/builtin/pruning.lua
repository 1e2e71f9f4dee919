-- Prunes a few layers by a schedule, and checks each step against the schedule's golden trace.
--
-- A layer must be as sparse as the schedule says, with its largest weights unchanged and no zero
-- revived.

local golden = require "gpumem.golden"
local gpumem = require "gpumem"
local params = require "gpumem.builtin.support.params"
local prune = require "gpumem.prune"
local stack = require "gpumem.builtin.support.stack"

-- By the names of their golden traces.
local SCHEDULES = {
  oneshot_1000 = { type = "one_shot", step = 1000 },
  gradual_0_100_50pct = { type = "gradual", end_step = 100, final_sparsity = 0.5, frequency = 10 },
  cubic_0_100_50pct = { type = "cubic", end_step = 100, final_sparsity = 0.5 },
}

local DTYPES = { "f32", "f16", "bf16" }

local Weights = {
  __close = function(weights)
    for _, weight in pairs(weights) do
      weight:close()
    end
  end,
}

---@param run gpumem.Run
---@return gpumem.ScheduleTrace
local function named_trace(run)
  local name, names = run.params.schedule, {}
  for i, trace in ipairs(golden.schedule_traces()) do
    if trace.schedule_type == name then
      return trace
    end
    names[i] = trace.schedule_type
  end
  return run:refuse(
    ("parameter 'schedule' cannot be '%s'; use %s"):format(name, table.concat(names, ", ")))
end

---Never zero, exact in every dtype, and with many ties.
---@param count integer
---@return number[]
local function random_weights(count)
  local values = {}
  for i = 1, count do
    values[i] = math.random(128) / 64 * (math.random(2) == 1 and 1 or -1)
  end
  return values
end

---@param before number[]
---@param after number[]
---@param sparsity number
---@return string? problem
local function judge(before, after, sparsity)
  local zeros, largest_pruned, smallest_kept = 0, 0.0, math.huge
  for i, value in ipairs(after) do
    if value == 0 then
      zeros, largest_pruned = zeros + 1, math.max(largest_pruned, math.abs(before[i]))
    elseif value ~= before[i] then
      return ("weight %d went from %s to %s"):format(i - 1, before[i], value)
    else
      smallest_kept = math.min(smallest_kept, math.abs(value))
    end
  end
  if math.abs(zeros - sparsity * #after) > 0.5 + 1e-6 then
    return ("%d of %d weights are zero, for a sparsity of %g"):format(zeros, #after, sparsity)
  elseif largest_pruned > smallest_kept then
    return ("a weight of %g was pruned and one of %g kept"):format(largest_pruned, smallest_kept)
  end
end

---A faulty resource refuses now and then, and the same call must then succeed.
---@param call function
---@param ... any
---@return any
local function persist(call, ...)
  local result, message, kind = call(...)
  if kind == "OutOfMemory" then
    result, message = call(...)
  end
  assert(result ~= nil, message)
  return result
end

---A step that runs out of memory must lose nothing: it is then finished one layer at a time.
---@param exec gpumem.Executor
---@param pruner gpumem.Pruner
---@param weights table<string, gpumem.Storage>
---@param config gpumem.Config
---@param step integer
---@return boolean pruned
---@return boolean? is_behind The pruner itself did not finish the step.
local function take_step(exec, pruner, weights, config, step)
  local report, message, kind = pruner:step(step)
  if kind ~= "OutOfMemory" then
    assert(report ~= nil, message)
    return report ~= false
  end
  for name, weight in pairs(weights) do
    local single = assert(prune.pruner(exec, { [name] = weight }, config))
    persist(single.step, single, step)
  end
  return true, true
end

---@param run gpumem.Run
---@param exec gpumem.Executor
---@param config gpumem.Config
---@param weights table<string, gpumem.Storage>
---@param contents table<string, number[]>
---@return integer[] steps Those that pruned.
local function follow(run, exec, config, weights, contents)
  local pruner = assert(prune.pruner(exec, weights, config))
  local schedule, steps, step = config.schedule, {}, 0
  local is_behind
  while not schedule:is_complete(step) do
    local pruned = false
    -- A pruner that is behind would catch up at once, on a step that the golden trace lacks.
    if not is_behind or schedule:should_prune_at_step(step) then
      pruned, is_behind = take_step(exec, pruner, weights, config, step)
    end
    if pruned then
      local sparsity = math.min(schedule:sparsity_at_step(step), config.target_sparsity)
      for i = 1, run.params.layers do
        local name = "layer" .. i
        local after = assert(weights[name]:read())
        local problem = judge(contents[name], after, sparsity)
        assert(not problem, ("%s at step %d: %s"):format(name, step, problem))
        contents[name] = after
      end
      run:log(("step %d: sparsity %g"):format(step, sparsity))
      table.insert(steps, step)
    end
    step = step + 1
  end
  return steps
end

---@param run gpumem.Run
local function pruning(run)
  local given = run.params
  params.check(run)
  local trace = named_trace(run)
  local config = prune.config { schedule = SCHEDULES[given.schedule] }
  assert(golden.check_schedule(config.schedule, trace))

  local stacked <close> = stack.build(stack.layers(run, params.size(run, "limit")), run.device)
  local memory <close> = run:watch(stacked)

  run:phase("upload")
  local exec <close> = assert(gpumem.executor(run.device, { resource = memory }))
  local weights <close> = setmetatable({}, Weights)
  local contents = {}
  for i = 1, given.layers do
    local name, least = "layer" .. i, (given.size + 1) // 2
    local shape = { math.random(least, given.size), math.random(least, given.size) }
    contents[name] = random_weights(shape[1] * shape[2])
    weights[name] = persist(exec.upload, exec, contents[name],
      { dtype = DTYPES[(i - 1) % #DTYPES + 1], shape = shape })
  end

  run:phase("follow the schedule")
  local steps = follow(run, exec, config, weights, contents)
  local actual, expected = table.concat(steps, " "), table.concat(trace.expected_prune_steps, " ")
  assert(actual == expected, ("it pruned at steps %s, and not %s"):format(actual, expected))
end

return {
  run = pruning,
  params = {
    resource = "pool",
    limit = "64MiB",
    schedule = "gradual_0_100_50pct",
    layers = 3,
    size = 24,
  },
}
