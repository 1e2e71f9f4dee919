--- The result of `gpumem replay` in words. What the recording allocator did and what our resource
--- did are in sections of their own, so that neither is taken for the other.
local size = require("gpumem")._internal.format_size
local words = require "gpumem.internal.words"

local FORMATS, count, percent = words.FORMATS, words.count, words.percent

local text = {}

local MOST_HOLDERS = 8
local LONGEST_TAG = 60

local function add(lines, format, ...)
  lines[#lines + 1] = format:format(...)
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

---@param request gpumem.RefusedRequest
local function add_verdict(lines, request, room)
  -- Kept within an integer: a recorded request may be absurd.
  local needed = request.live_bytes + math.min(request.bytes, math.maxinteger - request.live_bytes)
  if request.fragmentation then
    add(lines, "  Fragmentation or rounding was to blame: live + request = %s, within %s.",
      size(needed), size(room))
  else
    add(lines, "  Fragmentation was not to blame: live + request = %s, %s more than %s.",
      size(needed), size(needed - room), size(room))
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
  local recorded = result.recorded_peak_live_bytes
  local refused = recorded and recorded < result.peak_live_bytes
  add(lines, "\nPeak: %s live%s%s", size(result.peak_live_bytes),
    refused and ", counting a request that was refused" or "",
    #result.peak_holders > 0 and ", held by:" or "")
  add_holders(lines, result.peak_holders, result.peak_live_bytes)
end

---@param oom gpumem.RecordedOom
local function add_recorded_oom(lines, oom)
  add(lines, "  It ran out of memory%s on a request of %s.",
    oom.count > 1 and (" %s, last"):format(count(oom.count, "time")) or "", describe_request(oom))
  if oom.reserved_bytes and oom.device_free_bytes then
    add(lines, "  It had %s reserved, and the device had %s free.", size(oom.reserved_bytes),
      size(oom.device_free_bytes))
  end
  if oom.fragmentation == nil then
    add(lines, "  The trace cannot tell whether fragmentation was to blame.")
  else
    local free = math.min(oom.device_free_bytes, math.maxinteger - oom.reserved_bytes)
    add_verdict(lines, oom, oom.reserved_bytes + free)
  end
  add_live_memory(lines, oom)
end

---@param result gpumem.ReplayResult
local function add_recording(lines, result)
  local reserved = result.recorded_peak_reserved_bytes
  if not reserved and not result.recorded_oom then
    return
  end
  add(lines, "\nAs recorded, by %s:", FORMATS[result.format].recorder)
  if reserved then
    add(lines, "  It reserved up to %s.", describe_waste(reserved, result.recorded_peak_live_bytes))
  end
  if result.recorded_oom then
    add_recorded_oom(lines, result.recorded_oom)
  end
end

---@param failure gpumem.ReplayFailure
local function add_failure(lines, failure, capacity)
  local is_request = failure.action == "allocate"
  add(lines, "  %s Allocation %d, %s, %s:",
    failure.fragmentation ~= nil and "It does not fit." or "It did not complete.", failure.id,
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
  add(lines, "\nReplayed through gpumem's %s resource, on %s:", args.resource,
    args.device == "sim" and ("a simulated card of %s"):format(capacity)
      or ("%s with %s"):format(args.device, capacity))
  if result.failure then
    add_failure(lines, result.failure, result.capacity_bytes)
    return
  end
  add(lines, "  It fits, and reserved up to %s.",
    describe_waste(result.peak_reserved_bytes, result.peak_live_bytes))
  if args.resource == "pool" and not args.fit and result.allocations > 0 then
    add(lines, "  The pool keeps idle pages until memory is short; --fit finds what it needs.")
  end
end

---@param result gpumem.ReplayResult
local function add_fit(lines, result, args)
  local bytes, peak = result.smallest_memory_bytes, result.peak_live_bytes
  add(lines, "\nSmallest card that fits (%s): %s, or --memory %dMiB%s",
    args.resource, size(bytes), bytes >> 20,
    peak > 0 and ("; %.3f times the peak"):format(bytes / peak) or "")
  add(lines, "  This leaves out the CUDA context and other memory that is not in the trace.")
  if result.recorded_oom then
    add(lines, "  It is a lower bound: the job ran out of memory, and might have asked for more.")
    if not result.recorded_oom.replayed then
      add(lines, "  The refused request is not counted.")
    end
  end
end

---@param result gpumem.ReplayResult
---@param args table the parsed command line
---@return string
function text.show(result, args)
  local lines = {}
  add_trace(lines, result, args)
  add_recording(lines, result)
  add_replay(lines, result, args)
  if result.smallest_memory_bytes then
    add_fit(lines, result, args)
  end
  if result.report then
    add(lines, "\nReport: %s", result.report)
  end
  return table.concat(lines, "\n")
end

return text
