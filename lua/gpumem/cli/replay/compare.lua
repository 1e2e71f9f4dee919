--- gpumem replay --compare: what grew from another trace's peak to this one's.
local grouping = require "gpumem.trace.grouping"
local internal = require("gpumem")._internal
local report = require "gpumem.cli.report"
local trace = require "gpumem.trace"
local words = require "gpumem.internal.words"

local size = internal.format_size

---@class gpumem.Change: gpumem.Holder
---@field other_bytes integer
---@field other_blocks integer
---@field growth_bytes integer negative if it shrank

---@class gpumem.Comparison
---@field other string the other trace's path
---@field live_bytes integer
---@field other_live_bytes integer
---@field growth_bytes integer
---@field incomplete? true if either history is, so that its figures are lower bounds
---@field holders gpumem.Change[] those whose bytes differ, the most grown first
---@field notes string[] what was odd about the other file

local compare = {}

local MOST_ROWS = 8

---@param holder gpumem.Holder
---@return string
local function key_of(holder)
  return holder.tag .. "\0" .. table.concat(holder.stack or {}, "\0")
end

---@param holders table[] Holders, which become the changes.
---@param others table[]
---@return gpumem.Change[]
local function find_changes(holders, others)
  local by_key, changes, keys = {}, {}, {}
  for _, holder in ipairs(holders) do
    holder.other_bytes, holder.other_blocks = 0, 0
    by_key[key_of(holder)] = holder
  end
  for _, other in ipairs(others) do
    local key = key_of(other)
    local holder = by_key[key] or other
    holder.other_bytes, holder.other_blocks = other.bytes, other.blocks
    other.bytes, other.blocks, by_key[key] = 0, 0, holder
  end
  for key, holder in pairs(by_key) do
    holder.growth_bytes = holder.bytes - holder.other_bytes
    if holder.growth_bytes ~= 0 then
      changes[#changes + 1], keys[holder] = holder, key
    end
  end
  table.sort(changes, function(a, b)
    return a.growth_bytes > b.growth_bytes or a.growth_bytes == b.growth_bytes and keys[a] < keys[b]
  end)
  return changes
end

--- Gives nothing without --compare.
---@param loaded gpumem.Trace
---@param args table the parsed command line
---@return gpumem.Comparison? comparison
---@return string? message
---@return gpumem.Kind? kind
function compare.run(loaded, args)
  if not args.compare then
    return nil
  elseif args.compare == "-" and args.trace == "-" then
    return nil, "--compare: only one of the traces can be standard input"
  end
  local path = args.compare == "-" and "/dev/stdin" or args.compare
  local objection = report.check(args.report, path)
  if objection then
    return nil, objection
  end
  local other <close>, message, kind = trace.load(path, { gpu = args.gpu })
  if not other then
    return nil, message, kind
  end
  local now, before = internal.describe_trace(loaded), internal.describe_trace(other)
  local live = now.peak_live_bytes or now.incomplete.live_bytes
  local other_live = before.peak_live_bytes or before.incomplete.live_bytes
  return {
    other = args.compare, live_bytes = live, other_live_bytes = other_live,
    growth_bytes = live - other_live, incomplete = (now.incomplete or before.incomplete) and true,
    holders = find_changes(loaded:holders(args.by), other:holders(args.by)), notes = before.notes,
  }
end

---@param lines string[]
---@param title string
---@param sign string
---@param changes gpumem.Change[] the largest first
local function add_changes(lines, title, sign, changes)
  lines[#lines + 1] = #changes > 0 and "  " .. title or nil
  local rest = 0
  for position, change in ipairs(changes) do
    local amount = math.abs(change.growth_bytes)
    if position <= MOST_ROWS then
      lines[#lines + 1] = ("  %12s %11s to %-11s %s"):format(sign .. size(amount),
        size(change.other_bytes), size(change.bytes), words.printable(change.tag, 60))
      grouping.add_callers(lines, change, 44)
    else
      rest = rest + amount
    end
  end
  if rest > 0 then
    lines[#lines + 1] = ("  %12s %26s (%s)"):format(sign .. size(rest), "",
      words.count(#changes - MOST_ROWS, "other"))
  end
end

---@param lines string[]
---@param comparison? gpumem.Comparison
function compare.add_text(lines, comparison)
  if not comparison then
    return
  end
  local growth, changes = comparison.growth_bytes, comparison.holders
  lines[#lines + 1] = ("\nCompared with %s, the peak %s:"):format(words.printable(comparison.other),
    growth == 0 and "is the same" or ("%s by %s, from %s to %s"):format(
      growth > 0 and "grew" or "shrank", size(math.abs(growth)), size(comparison.other_live_bytes),
      size(comparison.live_bytes)))
  if comparison.incomplete then
    lines[#lines + 1] = "  A history is incomplete, so these may not be the jobs' peaks."
  end
  for _, note in ipairs(comparison.notes) do
    lines[#lines + 1] = "  Note on that trace: " .. words.printable(note)
  end
  local grown, shrunk = {}, {}
  for position, change in ipairs(changes) do
    local from_end = changes[#changes + 1 - position]
    grown[#grown + 1] = change.growth_bytes > 0 and change or nil
    shrunk[#shrunk + 1] = from_end.growth_bytes < 0 and from_end or nil
  end
  add_changes(lines, "Grew:", "+", grown)
  add_changes(lines, "Shrank:", "-", shrunk)
  lines[#lines + 1] = #changes == 0 and "  No holder changed." or nil
end

return compare
