--- What a PyTorch user should do about a snapshot, in two sentences.
local caveats = require "gpumem.report.caveats"
local size = require("gpumem")._internal.format_size
local words = require "gpumem.internal.words"

local verdict = {}

local LEAST_SAVING = caveats.LEAST_SAVING

---@param oom? gpumem.RecordedOom
---@return integer? bytes what PyTorch could have had, if that is why the job ended
function verdict.room_at(oom)
  local is_known = oom and oom.replayed and oom.fragmentation ~= nil
  ---@cast oom gpumem.RecordedOom
  return is_known
    and oom.reserved_bytes + math.min(oom.device_free_bytes, math.maxinteger - oom.reserved_bytes)
    or nil
end

---@param trace gpumem.Trace
---@param peak integer
---@return string
local function who_holds(trace, peak)
  local role, tag = trace:holders("role")[1], trace:holders()[1]
  local parts = {}
  if role.role ~= "unknown" then
    parts[1] = ("%s of its peak is %s"):format(words.percent(role.bytes, peak), role.role)
  end
  if tag.tag ~= "untagged" then
    parts[#parts + 1] = ("%s %s from %s"):format(words.percent(tag.bytes, peak),
      parts[1] and "is" or "of its peak is",
      tag.tag == "before recording" and "before the recording began"
        or words.printable(tag.tag, 60))
  end
  return parts[1] and "; " .. table.concat(parts, ", and ") or ""
end

---@param rows gpumem.ResourceRow[]
---@return gpumem.ResourceRow best of PyTorch's settings; an earlier one wins if nearly as good
---@return boolean has_unproven whether one was passed over, for not beating its baseline
local function best_setting(rows)
  local best, has_unproven = rows[1], false
  for _, row in ipairs(rows) do
    local bytes = row.setting and row.smallest_memory_bytes
    if bytes and caveats.has_head_start(row, rows[1])
      and bytes > (1 - LEAST_SAVING) * row.baseline_bytes then
      has_unproven = has_unproven or bytes < (1 - LEAST_SAVING) * rows[1].smallest_memory_bytes
      bytes = nil
    end
    local margin = best == rows[1] and 0 or LEAST_SAVING / 4
    best = bytes and bytes < (1 - margin) * best.smallest_memory_bytes and row or best
  end
  return best, has_unproven
end

---@param bytes integer
---@param oom? gpumem.RecordedOom
---@return string
local function describe_need(bytes, oom)
  return (caveats.is_fatal(oom) and "at least " or "") .. size(bytes)
end

---@param rows gpumem.ResourceRow[]
---@param peak integer
---@param card? integer one that is too small for the first row
---@param oom? gpumem.RecordedOom
---@return string
local function what_to_do(rows, peak, card, oom)
  local need = rows[1].smallest_memory_bytes --[[@as integer]]
  local best, has_unproven = best_setting(rows)
  local better = best.smallest_memory_bytes --[[@as integer]]
  local bound = need == peak and "no allocator could do better"
    or ("no allocator could save more than %s (%s)"):format(size(need - peak),
      words.percent(need - peak, need))
  bound = caveats.is_fatal(oom) and bound .. " on what was recorded" or bound
  if card and peak > card then
    return ("No setting is enough, since %s: the job must hold at least %s less."):format(bound,
      size(peak - card))
  elseif need - better < LEAST_SAVING * need and not (card and better <= card) then
    return ("%s, and %s."):format(has_unproven
      and "The recording does not show that a setting helps" or "No other setting is worth trying",
        bound)
  end
  local outcome = card and (better > card and (", still %s too much"):format(size(better - card))
    or caveats.is_fatal(oom) and " and " .. caveats.fits(oom))
  return ("Try PYTORCH_CUDA_ALLOC_CONF=%s, with which it needs %s%s; %s."):format(best.setting,
    describe_need(better, oom), outcome or "", bound)
end

---@param result gpumem.ReplayResult with `resources`, of which the first is as recorded
---@param trace gpumem.Trace
---@param is_card_given boolean
---@return string? verdict
function verdict.of(result, trace, is_card_given)
  local own, peak = result.resources[1], result.peak_live_bytes --[[@as integer]]
  local need, oom = own.smallest_memory_bytes, result.recorded_oom
  if not need then
    return nil
  end
  local room = not is_card_given and verdict.room_at(oom)
  local card = room or (is_card_given or not own.completed) and result.capacity_bytes or nil
  local is_short = card and need > card
  local measure = is_short and (", %s more than the %s that it %s"):format(size(need - card),
    size(card), room and "had" or "has")
    or card and not room and (", and so %s in %s"):format(caveats.fits(oom), size(card))
  return ("The job needs %s%s%s. %s"):format(describe_need(need, oom), measure or "",
    who_holds(trace, peak), what_to_do(result.resources, peak, is_short and card or nil, oom))
end

return verdict
