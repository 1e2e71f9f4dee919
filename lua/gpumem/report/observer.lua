-- Packs what one run of a scenario did, in that run's process, as plain data for a report.

local Facts = require "gpumem.report.facts"
local sources = require "gpumem.report.sources"
local words = require "gpumem.internal.words"

local internal = require("gpumem")._internal

---@type any
local NO_PHASE = {}

---@class gpumem.report.Observation
---@field facts gpumem.report.Facts Perhaps without its metatable.
---@field packed string
---@field seed integer
---@field failed boolean
---@field moment? integer The end of the phase in which it failed.

---Adds the phases that the charts reach, and gives a function for the end of a phase by its name.
---@param facts gpumem.report.Facts
---@param trace gpumem.Trace
---@param recording gpumem.scenario.Recording
---@return fun(name: string?): integer?
local function add_phases(facts, trace, recording)
  local events = internal.events_until(trace, math.maxinteger)
  local ends, last = {}, NO_PHASE
  for _, phase in ipairs(recording.phases) do
    local moment = internal.events_until(trace, phase.order_counter)
    local is_charted = moment < events or not recording.is_cut
    facts.phases[#facts.phases + 1] = is_charted and { name = phase.name, moment = moment } or nil
    ends[last], last = is_charted and moment or nil, phase.name
  end
  ends[last] = not recording.is_cut and events or nil
  return function(name)
    return ends[name or NO_PHASE]
  end
end

---@param recording gpumem.scenario.Recording
---@return gpumem.report.Observation
return function(recording)
  local facts, packed, end_of = Facts.new("Run"), nil, function(_) end
  local records = #recording.sink
  local trace <close>, message = internal.trace_of_records(recording.sink, true)
  if records == 0 then
    message = "nothing was allocated from a resource that run:watch returned"
  elseif trace then
    end_of = add_phases(facts, trace, recording)
    local charted, outcome = sources.chart(facts, trace)
    packed, message = charted and outcome, outcome
  end
  if not packed then
    facts:note("There are no charts: %s.", message)
  elseif recording.is_cut then
    facts:note("The figures and charts cover only the first %s of the run.",
      words.count(records, "record"))
  end
  for _, finding in ipairs(recording.findings) do
    local entry = facts:add_finding(finding)
    entry.expected, entry.moment = finding.expected, end_of(finding.phase)
    entry.title = entry.title .. (finding.phase and (", in phase '%s'"):format(finding.phase) or "")
      .. (finding.expected and " (expected)" or "")
  end
  local failed = #recording.problems > 0
  return {
    facts = facts, packed = packed or "", seed = recording.seed, failed = failed,
    moment = failed and end_of(recording.phase) or nil,
  }
end
