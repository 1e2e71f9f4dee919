--- Groups the holders in a replay's result by stack, stream or role.
local internal = require("gpumem")._internal
local words = require "gpumem.internal.words"

local grouping = {}

local GROUPINGS = { tag = true, stack = true, stream = true, role = true }
local MOST_CALLERS = 8

---@param word string
---@param what string what to call it in the message
---@return gpumem.Grouping? by
---@return string? message
function grouping.check(word, what)
  if GROUPINGS[word] then
    return word
  end
  return nil, ("%s must be tag, stack, stream or role, not '%s'"):format(what,
    words.printable(word))
end

--- Replaces every list of holders in the result.
---@param result gpumem.ReplayResult
---@param trace gpumem.Trace the one that was replayed, in a handle that nobody else can close
---@param by? gpumem.Grouping
---@return gpumem.ReplayResult result
function grouping.apply(result, trace, by)
  if by == nil or by == "tag" then
    return result
  end
  result.by = by
  if result.incomplete then
    result.incomplete.holders = trace:holders(by)
  else
    result.peak_holders = trace:holders(by)
  end
  if result.failure then
    result.failure.holders = trace:holders(by, result.failure.event - 1)
  end
  if result.recorded_oom then
    result.recorded_oom.holders = trace:holders(by, internal.describe_trace(trace).oom_moment)
  end
  return result
end

--- Adds lines for the frames of a holder's stack, if it has one. PyTorch puts two of its own around
--- each call of a module, which would crowd out the others.
---@param lines string[]
---@param holder gpumem.Holder
---@param indent integer
function grouping.add_callers(lines, holder, indent)
  local frames = {}
  for _, frame in ipairs(holder.stack or {}) do
    if not frame:find "^module%.py:%d+ [%a_]*_call_impl$" then
      frames[#frames + 1] = words.printable(frame, 80)
    end
  end
  if #frames > MOST_CALLERS + 1 then
    frames[MOST_CALLERS + 1] = ("(%s)"):format(words.count(#frames - MOST_CALLERS, "more frame"))
  end
  for depth = 1, math.min(#frames, MOST_CALLERS + 1) do
    lines[#lines + 1] = (" "):rep(indent) .. frames[depth]
  end
end

return grouping
