--- Holds schedules, configs, measurements and allocation logs to stored expectations.

local expected = require "gpumem.golden.expected"
local files = require "gpumem.internal.files"
local json = require("gpumem")._internal.json
local misuse = require "gpumem.internal.misuse"
local values = require "gpumem.internal.values"

local TOLERANCE = 1e-6

-- How far past a trace's last step to look for the step that a longer schedule prunes at.
local STEPS_BEYOND = 1000000

local golden = {
  schedule_traces = expected.schedule_traces,
  config_traces = expected.config_traces,
  performance_assertions = expected.performance_assertions,
  compare = require "gpumem.golden.baseline",
}

---@param name string?
---@param what string
---@param actual any
---@param wanted any
---@return nil, string, gpumem.Kind
local function mismatch(name, what, actual, wanted)
  return values.fail("FailedPrecondition", "%s: %s is %s, expected %s", name or "the trace", what,
    values.show(actual), values.show(wanted))
end

---Checks every point of the trace's curve, and that the schedule prunes at its steps and no other.
---@param schedule gpumem.Schedule
---@param trace gpumem.ScheduleTrace
---@return true? ok, string? message, gpumem.Kind? kind
function golden.check_schedule(schedule, trace, ...)
  misuse.no_more(2, ...)
  misuse.expect(schedule, "table", "the schedule")
  misuse.expect(schedule.sparsity_at_step, "function", "the schedule's sparsity_at_step")
  misuse.expect(trace, "table", "the trace")
  misuse.expect(trace.expected_sparsity_curve, "table", "the trace's expected_sparsity_curve")
  misuse.expect(trace.expected_prune_steps, "table", "the trace's expected_prune_steps")
  local name, prunes, count, last = trace.schedule_type, {}, 0, 0
  for _, point in ipairs(trace.expected_sparsity_curve) do
    misuse.expect(point, "table", "a point of the curve")
    local step, wanted = point[1], point[2]
    misuse.expect(wanted, "number", "a point's sparsity")
    local actual = schedule:sparsity_at_step(step)
    local is_close = math.abs(actual - wanted) <= TOLERANCE
    if not is_close then
      return mismatch(name, ("the sparsity at step %d"):format(step), actual, wanted)
    end
  end
  for _, step in ipairs(trace.expected_prune_steps) do
    misuse.expect(step, "number", "a step")
    count, last, prunes[step] = count + (prunes[step] and 0 or 1), math.max(last, step), true
  end
  for step = 0, last + STEPS_BEYOND do
    local actual, wanted = schedule:should_prune_at_step(step), prunes[step] or false
    if actual ~= wanted then
      return mismatch(name, ("should_prune_at_step at step %d"):format(step), actual, wanted)
    elseif schedule:is_complete(step) then
      break
    end
  end
  for _, step in ipairs(trace.expected_prune_steps) do
    if not schedule:should_prune_at_step(step) then
      return mismatch(name, ("should_prune_at_step at step %d"):format(step), false, true)
    end
  end
  if schedule:num_pruning_steps() ~= count then
    return mismatch(name, "the number of pruning steps", schedule:num_pruning_steps(), count)
  end
  return true
end

---@param config gpumem.Config
---@param trace gpumem.ConfigTrace
---@return true? ok, string? message, gpumem.Kind? kind
function golden.check_config(config, trace, ...)
  misuse.no_more(2, ...)
  misuse.expect(config, "table", "the config")
  misuse.expect(config.requires_calibration, "function", "the config's requires_calibration")
  misuse.expect(trace, "table", "the trace")
  local calibrates, valid = config:requires_calibration(), config:validate() == true
  if calibrates ~= trace.requires_calibration then
    return mismatch(trace.config_id, "requires_calibration", calibrates, trace.requires_calibration)
  elseif valid ~= trace.expected_valid then
    return mismatch(trace.config_id, "its validity", valid, trace.expected_valid)
  end
  return true
end

---@class gpumem.AssertionResult
---@field name string
---@field value? number Absent if it was not measured, which is a violation.
---@field max_value number
---@field passed boolean

---Judges each enabled assertion. Only a violation of one with `fail_on_violation` fails the run.
---@param assertions gpumem.Assertion[]
---@param measurements table<string, number>
---@return boolean passed
---@return gpumem.AssertionResult[] results
function golden.evaluate(assertions, measurements, ...)
  misuse.no_more(2, ...)
  misuse.expect(assertions, "table", "the assertions")
  misuse.expect(measurements, "table", "the measurements")
  local passed, results = true, {}
  for _, assertion in ipairs(assertions) do
    misuse.expect(assertion, "table", "an assertion")
    misuse.expect(assertion.name, "string", "an assertion's name")
    local name, most = assertion.name, assertion.max_value
    misuse.expect(most, "number", "the max_value of " .. name)
    if assertion.enabled ~= false then
      local value = measurements[name]
      misuse.expect(value == nil and 0 or value, "number", "the measurement of " .. name)
      local holds = value ~= nil and value <= most
      results[#results + 1] = { name = name, value = value, max_value = most, passed = holds }
      passed = passed and (holds or assertion.fail_on_violation == false)
    end
  end
  return passed, results
end

---The first part of `value` that its copy lacks.
---@param value any
---@param copy any
---@param place string
---@return string? place
local function first_loss(value, copy, place)
  if type(value) ~= "table" or type(copy) ~= "table" then
    return value ~= copy and place or nil
  end
  for key, part in next, value do
    local lost = first_loss(part, copy[key], ("%s[%s]"):format(place, values.show(key)))
    if lost then
      return lost
    end
  end
end

---Writes plain data as JSON with sorted keys, whole or not at all. Refuses what would not load
---back equal.
---@param path string
---@param value any
---@return true? ok, string? message, gpumem.Kind? kind
function golden.save(path, value, ...)
  misuse.no_more(2, ...)
  misuse.expect(path, "string", "the path")
  if value == nil then
    error("there is no value to save", 2)
  end
  local text = json.encode(value)
  local lost = first_loss(value, json.decode(text), "value")
  if lost then
    return values.fail("InvalidArgument", "%s cannot be saved: JSON holds only finite numbers and "
      .. "UTF-8 text", lost)
  end
  return files.write(path, text .. "\n")
end

---@param path string
---@return any value, string? message, gpumem.Kind? kind
function golden.load(path, ...)
  misuse.no_more(1, ...)
  misuse.expect(path, "string", "the path")
  return files.read_json(path)
end

return golden
