-- Turns a failure of `churn` into the shortest script that repeats it.

local gpumem = require "gpumem"
local new_player = require "gpumem.builtin.support.operations"
local params = require "gpumem.builtin.support.params"
local scope = require "gpumem.internal.scope"
local shrink = require "gpumem.builtin.support.shrink"
local stack = require "gpumem.builtin.support.stack"
local workbench = require "gpumem.builtin.support.workbench"

-- Shrinking stops where it is after playing this many operations.
local EFFORT = 5000000

local PLAIN_VALUES = {
  { field = "bytes", values = { 256, 512, 4096, 1 << 16, 1 << 20, 2 << 20, 4 << 20, 8 << 20 } },
  { field = "stream", values = { 1, 2, 3 } },
}

local SCRIPT = [[
local gpumem = require "gpumem"
local device = assert(%s)
local memory
%s
local stream, block = {}, {}
for i = 1, %d do stream[i] = assert(device:stream()) end
%s
for _, finding in ipairs(device:findings()) do error(finding.message, 0) end]]

---"Race", "Driver", "wrong contents": what must stay the same while a failure shrinks.
---@param failure? string
---@return string?
local function sort_of(failure)
  return failure and failure:gsub("^.-%.lua:%d+: ", ""):match("^[^:]*")
end

---As pcall, but Ctrl-C is no failure to shrink.
---@param fn function
---@param ... any
---@return boolean, any
local function try(fn, ...)
  local returned, result = pcall(fn, ...)
  if not returned and scope.is_interruption(result) then
    error(result, 0)
  end
  return returned, result
end

---@class gpumem.churn.Stage Where sequences are tried.
---@field run gpumem.Run
---@field info gpumem.DeviceInfo
---@field layers string[]

---Plays the operations on a new resource, and on a new device too if it is a simulator.
---@param stage gpumem.churn.Stage
---@param operations gpumem.churn.Operation[]
---@param lines? string[]
---@return string? failure
local function attempt(stage, operations, lines)
  local simulator <close> = stage.info.backend == "sim"
    and assert(gpumem.simulator { seed = stage.run.seed, memory = stage.info.total_bytes }) or nil
  local device = simulator or stage.run.device
  assert(device:synchronize())
  local earlier = #device:findings()
  local memory = stack.build(stage.layers, device)
  local bench <close> = workbench.on(device, memory, stage.run.params.streams)
  local player = new_player(bench, lines)
  local played, failure = try(function()
    for _, operation in ipairs(operations) do
      player:play(operation)
    end
  end)
  local finding = device:findings()[earlier + 1]
  return finding and finding.message or not played and failure or nil
end

---Renumbers the slots from 1, in the order of their first use.
---@param operations gpumem.churn.Operation[]
local function renumber(operations)
  local numbers, count = {}, 0
  for _, operation in ipairs(operations) do
    if operation.name == "allocate" and not numbers[operation.slot] then
      count = count + 1
      numbers[operation.slot] = count
    end
    operation.slot, operation.other = numbers[operation.slot] or 0, numbers[operation.other] or 0
  end
end

---@param stage gpumem.churn.Stage
---@param lines string[]
---@return string
local function script_of(stage, lines)
  local info = stage.info
  local device = ({
    sim = ("gpumem.simulator { seed = %d, memory = %d }"):format(stage.run.seed, info.total_bytes),
    cpu = 'gpumem.device("cpu")',
    cuda = ('gpumem.device("cuda:%d")'):format(info.ordinal),
  })[info.backend]
  local layers = "memory = assert(" .. table.concat(stage.layers, ")\nmemory = assert(") .. ")"
  return SCRIPT:format(device, layers, stage.run.params.streams, table.concat(lines, "\n"))
end

---@param run gpumem.Run
---@param info gpumem.DeviceInfo
---@param operations gpumem.churn.Operation[]
---@param failure string
---@return string? report Nil if the operations alone do not repeat the failure.
local function shorten(run, info, operations, failure)
  local layers = stack.layers(run, params.limit(run))
  local stage = { run = run, info = info, layers = layers }
  local effort = 0
  local function still_fails(candidate)
    effort = effort + #candidate
    if effort > EFFORT then
      return false
    end
    collectgarbage("step", 16 + #candidate // 4)
    return sort_of(attempt(stage, candidate)) == sort_of(failure)
  end
  if not still_fails(operations) then
    return nil
  end
  operations = shrink(operations, PLAIN_VALUES, still_fails)
  renumber(operations)
  local lines = {}
  local small_failure = attempt(stage, operations, lines) or failure
  return ("%s\n-- This script repeats it in %d operations%s. Save it and run it with lua5.4.\n%s\n"
    .. "-- End of the script."):format(small_failure, #operations,
    effort > EFFORT and ", perhaps not the fewest" or "", script_of(stage, lines))
end

---@param run gpumem.Run
---@param info gpumem.DeviceInfo From before the failure, which may have poisoned the device.
---@param operations gpumem.churn.Operation[] The latest, up to the failure.
---@param failure string
---@return string report The failure, with a script if one can be found.
local function report_on(run, info, operations, failure)
  -- It raises where nothing can be tried any more, as on a poisoned GPU.
  local tried, report = try(shorten, run, info, operations, failure)
  return tried and report or ("%s\nThere is no script for it: the last %d operations could not "
    .. "repeat it on a new resource."):format(failure, #operations)
end

return { try = try, report = report_on }
