--- The result of `gpumem replay` in words. What the recording allocator did and what our resource
--- did are in sections of their own, so that neither is taken for the other.
local caveats = require "gpumem.report.caveats"
local compare = require "gpumem.cli.replay.compare"
local grouping = require "gpumem.trace.grouping"
local size = require("gpumem")._internal.format_size
local words = require "gpumem.internal.words"

local FORMATS, count, percent = words.FORMATS, words.count, words.percent

local text = {}

local MOST_HOLDERS = 8
local LONGEST_TAG = 60

--- Any value may come from the file or its name, so each is made safe for a terminal.
local function add(lines, format, ...)
  local values = table.pack(...)
  for position, value in ipairs(values) do
    values[position] = type(value) == "string" and words.printable(value) or value
  end
  lines[#lines + 1] = format:format(table.unpack(values, 1, values.n))
end

local function printable(tag)
  return tag == "" and '""' or words.printable(tag, LONGEST_TAG)
end

---@param holders gpumem.Holder[]
local function add_holders(lines, holders, total)
  local function add_row(bytes, blocks, name)
    add(lines, "  %12s %6s %14s  %s", size(bytes), percent(bytes, total), count(blocks, "block"),
      name)
  end
  local shown = #holders > MOST_HOLDERS + 1 and MOST_HOLDERS or #holders
  local other_bytes, other_blocks = 0, 0
  for position, holder in ipairs(holders) do
    if position <= shown then
      add_row(holder.bytes, holder.blocks, printable(holder.tag))
      grouping.add_callers(lines, holder, 39)
    else
      other_bytes, other_blocks = other_bytes + holder.bytes, other_blocks + holder.blocks
    end
  end
  if shown < #holders then
    add_row(other_bytes, other_blocks, "(" .. count(#holders - shown, "other") .. ")")
  end
end

---@param request gpumem.RefusedRequest
local function describe_request(request)
  local owner = request.tag ~= "untagged" and " for " .. printable(request.tag) or ""
  return size(request.bytes) .. owner
end

---@param request gpumem.RefusedRequest
local function add_live_memory(lines, request)
  if request.live_blocks == 0 then
    add(lines, "  Nothing was live.")
    return
  end
  add(lines, "  %s was live, held by:", size(request.live_bytes))
  add_holders(lines, request.holders, request.live_bytes)
end

--- Kept within an integer: a recorded size may be absurd.
local function sum(first, second)
  return first + math.min(second, math.maxinteger - first)
end

---@param request gpumem.RefusedRequest
local function add_verdict(lines, request, room)
  local idle = request.idle_private_bytes
  local needed = sum(sum(request.live_bytes, request.bytes), idle or 0)
  local terms = idle and ("live + request + %s idle in private pools"):format(size(idle))
    or "live + request"
  if request.fragmentation then
    add(lines, "  Fragmentation or rounding was to blame: %s = %s, within %s.", terms,
      size(needed), size(room))
  else
    add(lines, "  Fragmentation was not to blame: %s = %s, %s more than %s.", terms, size(needed),
      size(needed - room), size(room))
  end
end

local function describe_waste(reserved, live)
  if reserved <= live or live == 0 then
    return size(reserved)
  end
  local waste = reserved - live
  return ("%s, %s (%s) more than was live"):format(size(reserved), size(waste),
    percent(waste, live))
end

---@param result gpumem.ReplayResult
local function add_trace(lines, result, args)
  add(lines, "%s: %s%s, %s on %s", args.trace, FORMATS[result.format].title,
    result.gpu and " of GPU " .. result.gpu or "", count(result.allocations, "allocation"),
    count(result.streams, "stream"))
  for _, note in ipairs(result.notes) do
    add(lines, "  Note: %s", note)
  end
end

---@param known gpumem.Incomplete
---@param oom? gpumem.RecordedOom
local function add_incomplete(lines, known, oom)
  add(lines, "\n%s", caveats.incomplete(known))
  add(lines, "  %s", caveats.HOW_TO_RECORD)
  add(lines, "\nAt least %s was live%s%s", size(known.live_bytes),
    oom and oom.replayed and " or requested" or "", #known.holders > 0 and ", held by:" or ".")
  add_holders(lines, known.holders, known.live_bytes)
end

---@param result gpumem.ReplayResult
local function add_peak(lines, result)
  local recorded = result.recorded_peak_live_bytes
  local refused = recorded and recorded < result.peak_live_bytes
  add(lines, "\nPeak: %s live%s%s", size(result.peak_live_bytes),
    refused and ", counting a request that was refused" or "",
    #result.peak_holders > 0 and ", held by:" or "")
  add_holders(lines, result.peak_holders, result.peak_live_bytes)
end

---@param oom gpumem.RecordedOom
local function add_recorded_oom(lines, oom)
  add(lines, "  It ran out of memory%s on a request of %s%s.",
    oom.count > 1 and (" %s, last"):format(count(oom.count, "time")) or "", describe_request(oom),
    oom.survived and ", and went on" or "")
  if oom.reserved_bytes and oom.device_free_bytes then
    add(lines, "  It had %s reserved, and the device had %s free.", size(oom.reserved_bytes),
      size(oom.device_free_bytes))
  end
  if oom.fragmentation == nil then
    add(lines, "  The trace cannot tell whether fragmentation was to blame.")
  else
    add_verdict(lines, oom, sum(oom.reserved_bytes, oom.device_free_bytes))
  end
  add_live_memory(lines, oom)
end

---@param result gpumem.ReplayResult
local function add_recording(lines, result)
  local reserved = result.recorded_peak_reserved_bytes
  local at_least = result.incomplete and result.incomplete.reserved_bytes
  if not (reserved or at_least or result.private_pools or result.recorded_oom) then
    return
  end
  add(lines, "\nAs recorded, by %s:", FORMATS[result.format].recorder)
  if reserved then
    add(lines, "  It reserved up to %s.", describe_waste(reserved, result.recorded_peak_live_bytes))
    if result.modelled_peak_reserved_bytes then
      add(lines, "  %s", caveats.model(result))
    end
  elseif at_least then
    add(lines, "  It reserved at least %s.", size(at_least))
  end
  if result.private_pools then
    add(lines, "  %s", caveats.private_pools(result))
  end
  if result.recorded_oom then
    add_recorded_oom(lines, result.recorded_oom)
  end
end

---@param failure gpumem.ReplayFailure
local function add_failure(lines, failure, capacity)
  local is_request = failure.action == "allocate"
  add(lines, "  %s %s, %s, %s:",
    failure.fragmentation ~= nil and "It does not fit." or "It did not complete.",
    failure.id and "Allocation " .. failure.id or "A segment",
    describe_request(failure), is_request and "failed" or "could not be freed")
  add(lines, "    %s", failure.message)
  if failure.fragmentation ~= nil then
    add_verdict(lines, failure, capacity)
  end
  add_live_memory(lines, failure)
end

---@param result gpumem.ReplayResult
local function add_replay(lines, result, args)
  local capacity = size(result.capacity_bytes)
  add(lines, "\nReplayed through %s, on %s:", caveats.allocator(args.allocator),
    args.device == "sim" and ("a simulated card of %s"):format(capacity)
      or ("%s with %s"):format(args.device, capacity))
  if result.failure then
    add_failure(lines, result.failure, result.capacity_bytes)
    return
  elseif result.incomplete then
    add(lines, "  The part that is known completes. That does not show that the job fits.")
    return
  elseif not result.peak_reserved_bytes then
    add(lines, "  It completes. %s", caveats.NOT_MODELLED)
    return
  end
  add(lines, "  It %s, and reserved up to %s.", caveats.fits(result.recorded_oom),
    describe_waste(result.peak_reserved_bytes, result.peak_live_bytes))
  if args.allocator == "pool" and not args.fit and result.allocations > 0 then
    add(lines, "  The pool keeps idle pages until memory is short; --fit finds what it needs.")
  end
end

---@param result gpumem.ReplayResult
local function add_card_caveats(lines, result)
  add(lines, "  This leaves out the CUDA context and other memory that is not in the trace.")
  if result.private_pools then
    add(lines, "  It includes the private pools, idle or not.")
  end
  if result.recorded_oom then
    add(lines, "  %s", caveats.card(result.recorded_oom))
  end
end

---@param result gpumem.ReplayResult
local function add_fit(lines, result, args)
  local bytes, peak = result.smallest_memory_bytes, result.peak_live_bytes
  add(lines, "\nSmallest card that fits (%s): %s, or --memory %dMiB%s",
    args.allocator, size(bytes), bytes >> 20,
    peak > 0 and ("; %.3f times the peak"):format(bytes / peak) or "")
  add_card_caveats(lines, result)
end

---@param result gpumem.ReplayResult
local function add_table(lines, result)
  local cells, width = caveats.table(result), 0
  for _, row in ipairs(cells) do
    width = math.max(width, #words.printable(row[1]))
  end
  add(lines, "")
  for _, row in ipairs(cells) do
    local name = words.printable(row[1])
    add(lines, "  %s  %13s  %9s  %s", name .. (" "):rep(width - #name), row[2], row[3], row[4])
  end
  for _, note in ipairs(caveats.head_starts(result)) do
    add(lines, "  %s", note)
  end
  if not result.incomplete then
    add_card_caveats(lines, result)
  end
end

---@param result gpumem.ReplayResult
---@param args table the parsed command line
---@return string
function text.show(result, args)
  local lines = {}
  add_trace(lines, result, args)
  if result.verdict then
    add_recording(lines, result)
  end
  if result.incomplete then
    add_incomplete(lines, result.incomplete, result.recorded_oom)
  else
    add_peak(lines, result)
  end
  if not result.verdict then
    add_recording(lines, result)
  end
  if not result.resources or result.failure and not result.verdict then
    add_replay(lines, result, args)
  end
  if result.resources then
    add_table(lines, result)
  elseif result.smallest_memory_bytes then
    add_fit(lines, result, args)
  elseif result.incomplete and result.incomplete.memory_bytes then
    add(lines, "\nWhich card would do is not known. The part that is known needs %s.",
      size(result.incomplete.memory_bytes))
  end
  compare.add_text(lines, result.comparison)
  if result.verdict then
    add(lines, "\n%s", result.verdict)
  end
  if result.report then
    add(lines, "\nReport: %s", result.report)
  end
  return table.concat(lines, "\n")
end

return text
