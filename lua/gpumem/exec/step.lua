-- run:exec, a program as one step of a scenario.

local attempt = require "gpumem.exec.attempt"
local faults = require "gpumem.scenario.faults"
local options_of = require "gpumem.exec.options"
local words = require "gpumem.internal.words"

---A call's uses are counted through all of a run's programs, so the failed one is in one of them.
---@param state gpumem.scenario.Progress
---@return gpumem.scenario.Fault? fault
local function fault_for_next(state)
  local fault = state.order.fault
  local used = fault and state.program_calls[faults.injection(fault).call] or 0
  return fault and fault.use > used and { call = fault.call, use = fault.use - used } or nil
end

---@param state gpumem.scenario.Progress
---@param program string[]
---@param options gpumem.exec.Options
---@return gpumem.scenario.Result? result Nil if the program cannot run here.
---@return string? message
return function(state, program, options)
  local order, account = state.order, state.account
  options = setmetatable({ gpus = order.gpus }, { __index = options })
  local is_valid, why = options_of.try(options)
  if not is_valid then
    return nil, why
  end
  local verdict, message = attempt(program, options, {
    seed = order.seed, fault = fault_for_next(state), timeout = options.timeout,
    is_quiet = order.fault ~= nil,
  })
  if type(verdict) ~= "table" then
    return nil, message
  end
  for call, count in pairs(verdict.calls) do
    state.program_calls[call] = (state.program_calls[call] or 0) + count
  end
  account.program_met_fault = account.program_met_fault or verdict.fault_was_reached
  for _, finding in ipairs(verdict.findings) do
    table.insert(account.program_findings,
      { kind = finding.kind, message = finding.message, phase = account.phase })
  end
  for _, problem in ipairs(verdict.others) do
    table.insert(account.program_problems, words.printable(program[1]) .. ": " .. problem)
  end
  if verdict.gave_up and order.mark then
    error(("%s gave up at %s %s"):format(program[1], verdict.gave_up, order.mark), 0)
  end
  local failure = #verdict.problems > 0 and {
    seed = order.seed, message = table.concat(verdict.problems, "\n"), findings = verdict.findings,
    leaks = verdict.leaks,
  }
  return { passed = not failure, runs = 1, failures = { failure or nil } }
end
