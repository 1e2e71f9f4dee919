-- All the runs that one request asks for: each seed, and under each the driver calls to fail.

local faults = require "gpumem.scenario.faults"
local gpumem = require "gpumem"
local history = require "gpumem.report.history"
local launcher = require "gpumem.scenario.launcher"
local values = require "gpumem.internal.values"
local words = require "gpumem.internal.words"

local clock = gpumem._internal.clock

-- With a failed call, a run that takes this much longer than without is taken to hang.
local SLACK_SECONDS, SLACK_FACTOR = 10, 20

-- Enough for a report of most runs, while host memory stays flat however long a run is.
local DEFAULT_RECORDS = 50000

---@class gpumem.scenario.Hooks What the command line needs beyond the public options.
---@field progress? fun(share: number, so_far: gpumem.scenario.Result) Called after each run.

---@class gpumem.scenario.Sweep
---@field options gpumem.scenario.Options|gpumem.exec.Options
---@field hooks gpumem.scenario.Hooks
---@field launcher gpumem.scenario.Launcher|gpumem.exec.Launcher
---@field result gpumem.scenario.Result
---@field observed? gpumem.report.Observation Of the first run that failed, or else of the first.
local Sweep = {}
Sweep.__index = Sweep

---@param seed integer
---@param fault? gpumem.scenario.Fault
---@param timeout? number
---@return string? command Nil if no command can repeat the run.
function Sweep:command(seed, fault, timeout)
  local flags = { "--seed " .. seed }
  flags[#flags + 1] = self.options.gpus and "--gpus " .. self.options.gpus
  flags[#flags + 1] = fault and "--fail " .. faults.format(fault)
  flags[#flags + 1] = timeout and "--timeout " .. words.as_argument(timeout)
  return self.launcher:command(flags, self.options.params or {})
end

---Makes one run and adds it to the result.
---@param seed integer
---@param fault? gpumem.scenario.Fault
---@param timeout? number
---@return gpumem.scenario.Verdict? verdict
---@return string? message
---@return gpumem.Kind? kind
function Sweep:run(seed, fault, timeout)
  local result, records = self.result, self.options.records or DEFAULT_RECORDS
  local verdict, message, kind = self.launcher:run({
    seed = seed,
    gpus = self.options.gpus,
    settings = self.options.params or {},
    fault = fault,
    count_calls = self.options.fail_each and not fault,
    records = result.passed and records > 0 and records or nil,
    observe_pass = result.runs == 0,
  }, timeout)
  if not verdict then
    return nil, message, kind
  end
  result.runs = result.runs + 1
  self.observed = verdict.observed or self.observed
  if self.options.fail and verdict.fault_was_reached == false then
    table.insert(verdict.problems, ("the run never came to %s"):format(self.options.fail))
  end
  if #verdict.problems > 0 then
    result.passed = false
    local failure = verdict.details or {}
    failure.seed, failure.phase, failure.fail = seed, verdict.phase, fault and faults.format(fault)
    failure.message = table.concat(verdict.problems, "\n")
      .. (verdict.excused and "\nIt had stopped on: " .. verdict.excused or "")
    failure.command = self:command(seed, fault, kind == "Timeout" and timeout or nil)
    table.insert(result.failures, failure)
  end
  return verdict
end

---@param share number
function Sweep:show_progress(share)
  if self.hooks.progress then
    self.hooks.progress(share, self.result)
  end
end

---@param seed integer
---@param fault gpumem.scenario.Fault
---@param verdict gpumem.scenario.Verdict
function Sweep:count_fault(seed, fault, verdict)
  local summary = assert(self.result.fail_each)
  local field = verdict.fault_was_reached == false and "unreached" or "injected"
  summary[field] = summary[field] + 1
  if verdict.other_error then
    table.insert(summary.other_errors, {
      seed = seed,
      fail = faults.format(fault),
      message = verdict.other_error:match("[^\n]*"),
      command = self:command(seed, fault),
    })
  end
end

---@param seed integer
---@param index integer From 0.
---@param seeds integer
---@return any done, string? message, gpumem.Kind? kind
function Sweep:run_seed(seed, index, seeds)
  local options, started = self.options, clock()
  local verdict, message, kind =
    self:run(seed, options.fail and faults.parse(options.fail), options.timeout)
  if not verdict or not verdict.tally or #verdict.problems > 0 then
    return verdict, message, kind
  end
  local timeout = options.timeout or SLACK_SECONDS + math.ceil(SLACK_FACTOR * (clock() - started))
  local chosen, skipped = faults.choose(verdict.tally)
  for _, entry in ipairs(skipped) do
    entry.seed = seed
    table.insert(self.result.fail_each.skipped, entry)
  end
  for i, fault in ipairs(chosen) do
    verdict, message, kind = self:run(seed, fault, timeout)
    if not verdict then
      return nil, message, kind
    end
    self:count_fault(seed, fault, verdict)
    self:show_progress((index + i / #chosen) / seeds)
  end
  return true
end

---@param options gpumem.scenario.Options|gpumem.exec.Options
---@return string? why
local function contradiction(options)
  if options.seed and options.seeds then
    return "give one seed or a count of seeds, not both"
  elseif options.seeds and options.seeds < 1 then
    return ("the count of seeds must be at least 1, not %d"):format(options.seeds)
  elseif options.records and options.records < 0 then
    return ("the count of records cannot be %d"):format(options.records)
  elseif options.timeout and (options.timeout <= 0 or options.timeout ~= options.timeout) then
    return "the timeout must be more than 0 seconds"
  elseif options.gpus and (options.device or "sim") ~= "sim" then
    return "the count of GPUs can be chosen only for the device 'sim'"
  elseif options.fail and options.fail_each then
    return "fail one driver call or each, not both"
  elseif options.fail and not faults.parse(options.fail) then
    return ("give the call to fail as CALL:N, such as cuMemMap:3, not '%s'"):format(options.fail)
  elseif (options.fail or options.fail_each) and (options.device or "sim") ~= "sim" then
    return "failing driver calls needs a fresh simulator for each run; use the device 'sim'"
  end
end

local sweeps = {}

---@param opened gpumem.scenario.Launcher|gpumem.exec.Launcher
---@param options gpumem.scenario.Options|gpumem.exec.Options Of the right types.
---@param hooks? gpumem.scenario.Hooks
---@return gpumem.scenario.Result? result
---@return string? message
---@return gpumem.Kind? kind
function sweeps.over(opened, options, hooks)
  if contradiction(options) then
    return values.fail("InvalidArgument", "%s", contradiction(options))
  end
  local result = { passed = true, runs = 0, failures = {} }
  if options.fail_each then
    result.fail_each = { injected = 0, unreached = 0, skipped = {}, other_errors = {} }
  end
  local sweep = setmetatable(
    { options = options, hooks = hooks or {}, launcher = opened, result = result }, Sweep)
  local seeds = options.seeds or 1
  for index = 0, seeds - 1 do
    local done, message, kind = sweep:run_seed(options.seed or index, index, seeds)
    if not done then
      return nil, message, kind
    end
    sweep:show_progress((index + 1) / seeds)
  end
  history.keep_run(result,
    { name = opened.name, device = opened.device_name, observed = sweep.observed })
  return result
end

---@param source string|function|gpumem.Scenario
---@param options gpumem.scenario.Options Of the right types.
---@param hooks? gpumem.scenario.Hooks
---@return gpumem.scenario.Result? result
---@return string? message
---@return gpumem.Kind? kind
function sweeps.of_scenario(source, options, hooks)
  if contradiction(options) then
    return values.fail("InvalidArgument", "%s", contradiction(options))
  end
  local opened <close>, message, kind =
    launcher.open(source, options.device or "sim", options.log)
  if not opened then
    return nil, message, kind
  end
  return sweeps.over(opened, options, hooks)
end

return sweeps
