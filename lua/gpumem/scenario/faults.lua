-- Which driver calls to fail. A fault is "CALL:N", the Nth use of a call since the run began.

local values = require "gpumem.internal.values"

local KEPT_AT_EACH_END = 8

-- These fail for want of memory, which has paths of its own. The rest get a plain driver error.
local TAKES_MEMORY = {
  "Alloc$", "AllocFrom", "AllocManaged", "Create", "Reserve$", "MemMap$", "ModuleLoad",
}

-- A program's allocations, by their names in the runtime and in the driver.
local ALLOCATIONS = {
  cudaMalloc = "cuMemAlloc", cudaMallocHost = "cuMemHostAlloc",
  cudaMallocManaged = "cuMemAllocManaged", cudaMallocAsync = "cuMemAllocFromPoolAsync",
}

---@class gpumem.scenario.Fault
---@field call string
---@field use integer
---@field phase? string

---@class gpumem.scenario.Uses Those of one call in all phases of one name.
---@field phase string
---@field call string
---@field count integer
---@field kept integer[] The first and the last.

---@class gpumem.scenario.Tally Plain data, so that it can leave a Lua state.
---@field start table<string, integer>
---@field counted table<string, integer>
---@field uses gpumem.scenario.Uses[] In order of first appearance.
---@field index table<string, gpumem.scenario.Uses>

---@class gpumem.scenario.Skipped
---@field seed? integer
---@field phase string
---@field call string
---@field uses integer
---@field skipped integer

local faults = {}

---@param text string
---@return gpumem.scenario.Fault?
function faults.parse(text)
  local call, use = text:match("^(%w+):(%d+)$")
  use = use and math.tointeger(tonumber(use))
  return use and use > 0 and { call = call, use = use } or nil
end

---@param fault gpumem.scenario.Fault
---@return string
function faults.format(fault)
  return ("%s:%d"):format(fault.call, fault.use)
end

---@param call any
---@return any call The driver's name for one of the runtime's allocations, and otherwise the same.
function faults.in_driver(call)
  return ALLOCATIONS[call] or call
end

---@param fault gpumem.scenario.Fault
---@return { call: string, after: integer, error: string } injection
function faults.injection(fault)
  local call, code = faults.in_driver(fault.call), "OPERATING_SYSTEM"
  for _, pattern in ipairs(TAKES_MEMORY) do
    code = call:find(pattern) and "OUT_OF_MEMORY" or code
  end
  return { call = call, after = fault.use - 1, error = code }
end

---@param fault gpumem.scenario.Fault
---@return boolean
function faults.is_for_programs(fault)
  return ALLOCATIONS[fault.call] ~= nil
end

---@param calls table<string, integer> A program's.
---@param as_runtime? boolean Whether to give them the runtime's names.
---@return table<string, integer>
function faults.allocations_among(calls, as_runtime)
  local kept = { cuMemCreate = not as_runtime and calls.cuMemCreate or nil }
  for in_runtime, in_driver in pairs(ALLOCATIONS) do
    kept[as_runtime and in_runtime or in_driver] = calls[in_driver]
  end
  return kept
end

---@param calls table<string, integer> The simulator's counts as the run begins.
---@return gpumem.scenario.Tally
function faults.tally(calls)
  return { start = calls, counted = calls, uses = {}, index = {} }
end

---@param uses gpumem.scenario.Uses
---@param first integer
---@param last integer
local function keep_ends(uses, first, last)
  local kept, use = uses.kept, first
  uses.count = uses.count + last - first + 1
  while use <= last do
    if #kept >= KEPT_AT_EACH_END then
      use = math.max(use, last - KEPT_AT_EACH_END + 1)
    end
    table.insert(kept, use)
    if #kept > 2 * KEPT_AT_EACH_END then
      table.remove(kept, KEPT_AT_EACH_END + 1)
    end
    use = use + 1
  end
end

---Attributes the calls made since the previous update to `phase`.
---@param tally gpumem.scenario.Tally
---@param phase string
---@param calls table<string, integer>
function faults.book(tally, phase, calls)
  for _, call in ipairs(values.sorted_keys(calls)) do
    local start, counted = tally.start[call] or 0, tally.counted[call] or 0
    if calls[call] > counted then
      local key = call .. " " .. phase
      if not tally.index[key] then
        tally.index[key] = { phase = phase, call = call, count = 0, kept = {} }
        table.insert(tally.uses, tally.index[key])
      end
      keep_ends(tally.index[key], counted - start + 1, calls[call] - start)
    end
  end
  tally.counted = calls
end

---@param tally gpumem.scenario.Tally
---@return gpumem.scenario.Fault[] chosen
---@return gpumem.scenario.Skipped[] skipped
function faults.choose(tally)
  local chosen, skipped = {}, {}
  for _, uses in ipairs(tally.uses) do
    for _, use in ipairs(uses.kept) do
      table.insert(chosen, { call = uses.call, use = use, phase = uses.phase })
    end
    if uses.count > #uses.kept then
      table.insert(skipped, {
        phase = uses.phase, call = uses.call, uses = uses.count, skipped = uses.count - #uses.kept,
      })
    end
  end
  return chosen, skipped
end

return faults
