-- Turns each thing that can be reported into facts and a packed trace.

local Facts = require "gpumem.report.facts"
local gpumem = require "gpumem"
local history = require "gpumem.report.history"
local words = require "gpumem.internal.words"

local internal = gpumem._internal

local sources = {}

---At about 20 bytes a block, this bounds the file.
sources.most_blocks = 1000000

---@param about table
---@return string
local function describe(about)
  return words.FORMATS[about.format].title .. (about.gpu and " of GPU " .. about.gpu or "")
end

---@param facts gpumem.report.Facts
---@param trace gpumem.Trace
---@param about table
---@param layout? userdata
---@return gpumem.report.Facts? facts, string packed_or_message, gpumem.Kind? kind
local function pack(facts, trace, about, layout)
  for _, note in ipairs(about.notes) do
    facts:note("%s", note)
  end
  if about.events == 0 then
    facts:note("Nothing was allocated, so there is nothing to chart.")
    return facts, ""
  elseif about.allocations > sources.most_blocks then
    facts.aggregated = true
    facts:note("The map and the holders have %s of %s: those live at the peak, then the largest "
      .. "in bytes times lifetime. The total of live bytes counts all.",
      words.number(sources.most_blocks), words.count(about.allocations, "block"))
  end
  local packed, message, kind = internal.pack_trace(trace, sources.most_blocks, layout)
  return packed and facts, packed or message, kind
end

---Addresses for a trace that has none of its own, if a simulated card can hold it.
---@param trace gpumem.Trace
---@param peak integer
---@return gpumem.report.Replay?
local function place(trace, peak)
  local card <close> = gpumem.simulator { memory = (1 << 30) + 2 * math.min(peak, 1 << 45) }
  local pool <close> = card and gpumem.resource.pool(card)
  local result = pool and history.replay(trace, pool)
  return result and result.completed and history.of_replay(result) or nil
end

---@param given gpumem.Trace
---@return gpumem.report.Facts? facts, string packed_or_message, gpumem.Kind? kind
function sources.trace(given)
  local trace <close> = internal.duplicate(given)
  local about, facts = internal.describe_trace(trace), Facts.new("Trace")
  facts.subtitle = describe(about)
  facts:add_trace(about)
  facts:add_recorded_oom(about)
  local placed = about.events > 0 and not about.has_addresses
    and not about.incomplete and place(trace, about.peak_live_bytes)
  if not placed then
    return pack(facts, trace, about)
  end
  local _ <close>, layout = placed.trace, placed.layout
  facts.layouts[2] = {
    name = "Replayed through gpumem's pool", reserved_name = "Reserved by gpumem's pool",
  }
  facts:note("The trace has no real addresses. The map and the reserved bytes are those of "
    .. "gpumem's pool on a simulated card.")
  return pack(facts, trace, about, layout)
end

---Adds a trace that was made from records to the facts.
---@param facts gpumem.report.Facts
---@param trace gpumem.Trace
---@return gpumem.report.Facts? facts, string packed_or_message, gpumem.Kind? kind
function sources.chart(facts, trace)
  local about = internal.describe_trace(trace)
  facts.subtitle = describe(about)
  facts:add_trace(about)
  return pack(facts, trace, about)
end

---@param records gpumem.Sink|gpumem.Record[]
---@return gpumem.report.Facts? facts, string packed_or_message, gpumem.Kind? kind
function sources.records(records)
  local trace <close>, message, kind = internal.trace_of_records(records)
  if not trace then
    return nil, message, kind
  end
  return sources.chart(Facts.new("Records"), trace)
end

---@param result gpumem.ReplayResult
---@return gpumem.report.Facts? facts, string packed_or_message, gpumem.Kind? kind
function sources.replay(result)
  local replay = history.of_replay(result)
  if not replay then
    error("a replay's result must be the very table that trace.replay returned, not a copy", 3)
  end
  local about, facts = internal.describe_trace(replay.trace), Facts.new("Replay")
  about.notes = result.notes
  local name = replay.resource == "torch" and "the model of PyTorch's allocator"
    or replay.resource == "custom" and "an allocator in Lua" or "gpumem's " .. replay.resource
  facts.subtitle = ("%s, replayed through %s"):format(describe(about), name)
  facts:add_trace(about)
  facts:add_recorded_oom(about)
  facts:add_replay(result, name)
  if result.resources then
    facts:add_alternatives(result)
  end
  return pack(facts, replay.trace, about, replay.layout)
end

return sources
