-- The golden values. Each call builds them afresh, so a caller may change its copy.

local misuse = require "gpumem.internal.misuse"

---@class gpumem.ScheduleTrace
---@field schedule_type string
---@field expected_prune_steps integer[] Every step that prunes.
---@field expected_sparsity_curve [integer, number][] Pairs of a step and its sparsity.

---@class gpumem.ConfigTrace
---@field config_id string
---@field requires_calibration boolean
---@field expected_valid boolean

---@class gpumem.Assertion
---@field name string
---@field assertion_type "Latency"|"Memory"|"SpanCount"|"AntiPattern"
---@field max_value number
---@field fail_on_violation boolean
---@field enabled boolean

local expected = {}

---@param first integer
---@param last integer
---@param stride integer
---@return integer[]
local function steps(first, last, stride)
  local list = {}
  for step = first, last, stride do
    list[#list + 1] = step
  end
  return list
end

---@return gpumem.ScheduleTrace[]
function expected.schedule_traces(...)
  misuse.no_more(0, ...)
  return {
    {
      schedule_type = "oneshot_1000",
      expected_prune_steps = { 1000 },
      expected_sparsity_curve = { { 0, 0.0 }, { 999, 0.0 }, { 1000, 1.0 }, { 1001, 1.0 } },
    },
    {
      schedule_type = "gradual_0_100_50pct",
      expected_prune_steps = steps(0, 100, 10),
      expected_sparsity_curve = {
        { 0, 0.0 }, { 25, 0.125 }, { 50, 0.25 }, { 75, 0.375 }, { 100, 0.5 },
      },
    },
    {
      schedule_type = "cubic_0_100_50pct",
      expected_prune_steps = steps(0, 100, 1),
      expected_sparsity_curve = {
        { 0, 0.0 }, { 25, 0.2890625 }, { 50, 0.4375 }, { 75, 0.4921875 }, { 100, 0.5 },
      },
    },
  }
end

---@return gpumem.ConfigTrace[]
function expected.config_traces(...)
  misuse.no_more(0, ...)
  return {
    { config_id = "default", requires_calibration = false, expected_valid = true },
    { config_id = "wanda_nm24", requires_calibration = true, expected_valid = true },
    { config_id = "sparsegpt_unstructured", requires_calibration = true, expected_valid = true },
    { config_id = "invalid_nm_n_gte_m", requires_calibration = false, expected_valid = false },
  }
end

---@return gpumem.Assertion[]
function expected.performance_assertions(...)
  misuse.no_more(0, ...)
  local assertions = {}
  for i, row in ipairs {
    { "pruning_importance_latency", "Latency", 5000, true },
    { "pruning_mask_generation_latency", "Latency", 1000, true },
    { "pruning_memory_budget", "Memory", 2147483648, true },
    { "calibration_syscall_budget", "SpanCount", 5000, false },
    { "detect_redundant_computation", "AntiPattern", 70, false },
    { "detect_memory_thrashing", "AntiPattern", 80, false },
  } do
    assertions[i] = {
      name = row[1],
      assertion_type = row[2],
      max_value = row[3],
      fail_on_violation = row[4],
      enabled = true,
    }
  end
  return assertions
end

return expected
