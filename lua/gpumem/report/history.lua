-- What a replay or a run went through, for a report of its result. A result is what --json prints,
-- so this is kept beside it, until the result is collected.

---@class gpumem.report.Replay
---@field trace gpumem.Trace A handle of its own.
---@field layout userdata The addresses and reserved bytes that the resource gave the trace.
---@field resource string Such as "pool".

---@class gpumem.report.Run
---@field name? string
---@field device? string
---@field observed? gpumem.report.Observation

local internal = require("gpumem")._internal
local replay = require "gpumem.trace.replay"

---@type table<gpumem.ReplayResult, gpumem.report.Replay>
local replays = setmetatable({}, { __mode = "k" })

---@type table<gpumem.scenario.Result, gpumem.report.Run>
local runs = setmetatable({}, { __mode = "k" })

local history = {}

---Replays as trace.replay does, and keeps what happened.
---@param trace gpumem.Trace
---@param resource gpumem.Resource
---@param progress? fun(events_done: integer, events: integer)
---@return gpumem.ReplayResult? result, string? message, gpumem.Kind? kind
function history.replay(trace, resource, progress)
  local name = tostring(resource):gsub("custom%(virtual", "torch"):match("^gpumem%.resource: (%a+)")
  local result, layout, kind = replay(trace, resource, progress, true)
  if not result then
    return nil, layout --[[@as string]], kind
  end
  -- A callback sink may have closed the trace meanwhile.
  if tostring(trace) ~= "gpumem.trace: closed" then
    ---@cast layout userdata
    replays[result] = { trace = internal.duplicate(trace), layout = layout, resource = name }
  end
  return result
end

---@param result gpumem.ReplayResult
---@return gpumem.report.Replay?
function history.of_replay(result)
  return replays[result]
end

---@param result gpumem.scenario.Result
---@param run gpumem.report.Run
function history.keep_run(result, run)
  runs[result] = run
end

---@param result gpumem.scenario.Result
---@return gpumem.report.Run?
function history.of_run(result)
  return runs[result]
end

return history
