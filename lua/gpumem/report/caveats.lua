-- What qualifies a replay's figures, in the words that the command and the report share.

local size = require("gpumem")._internal.format_size
local words = require "gpumem.internal.words"

local caveats = {}

local MOST_POOLS = 4

---Below this share, a difference is within what the search for a card can tell apart.
caveats.LEAST_SAVING = 0.01

caveats.HOW_TO_RECORD = "Call torch.cuda.memory._record_memory_history(max_entries=1_000_000) "
  .. "before the job starts, without True or skip_actions, and dump the snapshot while it records."

caveats.NOT_MODELLED = "Only a GPU shows what this allocator reserves, so the job may not fit."

---@param incomplete gpumem.Incomplete
---@return string
function caveats.incomplete(incomplete)
  return ("The snapshot shows a part of the job and not its peak, because %s.")
    :format(incomplete.reason)
end

---@param about gpumem.ReplayResult
---@return string
function caveats.private_pools(about)
  local pools = table.move(about.private_pools, 1, #about.private_pools, 1, {})
  table.sort(pools, function(a, b)
    return a.bytes > b.bytes or a.bytes == b.bytes and (a.id or "") < (b.id or "")
  end)
  local names = {}
  for position = 1, math.min(#pools, MOST_POOLS) do
    local pool = pools[position]
    names[position] = ("%s in %s"):format(size(pool.bytes),
      pool.id and "pool " .. pool.id or "pools released before the snapshot")
  end
  names[#names + 1] = #pools > MOST_POOLS and words.count(#pools - MOST_POOLS, "other") or nil
  return ("Private pools (CUDA graphs or MemPool) reserved up to %s, which nothing else can use: "
    .. "%s."):format(size(about.private_bytes), table.concat(names, ", "))
end

---A job that died might have asked for more, so its trace gives only lower bounds.
---@param oom? gpumem.RecordedOom
---@return boolean
function caveats.is_fatal(oom)
  return oom ~= nil and not oom.survived
end

---@param oom? gpumem.RecordedOom
---@return string verb What a replay that completes shows of the job.
function caveats.fits(oom)
  return oom and caveats.is_fatal(oom)
    and ("gets %s the request that failed"):format(oom.replayed and "past" or "as far as") or "fits"
end

---@param oom gpumem.RecordedOom
---@return string caveat For the smallest card.
function caveats.card(oom)
  if oom.survived then
    return "The refused request is not counted: the job went on without it."
  end
  return "It is a lower bound: the job ran out of memory, and might have asked for more."
    .. (oom.replayed and "" or " The refused request is not counted.")
end

---@param result gpumem.ReplayResult
---@return string
function caveats.model(result)
  local modelled = assert(result.modelled_peak_reserved_bytes)
  local recorded = assert(result.recorded_peak_reserved_bytes)
  local gap = math.abs(modelled - recorded)
  return gap == 0 and "gpumem's model of it, from which the table comes, reserves exactly as much."
    or ("gpumem's model of it reserves %s, %s %s%s."):format(size(modelled),
      words.percent(gap, recorded), modelled > recorded and "more" or "less",
      gap > recorded // 100 and ", so the table is only a rough guide" or "")
end

---@param name string As --resource spells it.
---@return string
function caveats.allocator(name)
  local settings = name:match("^torch:(.*)")
  return name:find("%.lua") and "the allocator " .. name
    or name:find("^torch") and "PyTorch's allocator" .. (settings and " with " .. settings or "")
    or ("gpumem's %s resource"):format(name)
end

---Whether the row would beat the first one even without its setting.
---@param row gpumem.ResourceRow
---@param first gpumem.ResourceRow
---@return boolean
function caveats.has_head_start(row, first)
  return (row.baseline_bytes or math.huge) < (first.smallest_memory_bytes or 0)
end

---@param result gpumem.ReplayResult
---@return string[] notes For the table of allocators.
function caveats.head_starts(result)
  local notes, first = {}, result.resources[1]
  for _, row in ipairs(result.resources) do
    if caveats.has_head_start(row, first)
      and row.baseline_bytes < (1 - caveats.LEAST_SAVING) * first.smallest_memory_bytes then
      notes[#notes + 1] = ("Compare %s with %s, which the recorded settings need in the same "
        .. "conditions: its replay lacks fragmentation that the job had."):format(row.setting,
        size(row.baseline_bytes))
    end
  end
  return notes
end

---@param result gpumem.ReplayResult
---@return string[][] cells Of the table of allocators, with its heading.
function caveats.table(result)
  local cells =
    { { "Allocator", "Smallest card", "Over peak", "Reserved on " .. size(result.capacity_bytes) } }
  for position, row in ipairs(result.resources) do
    local name, bytes, peak = row.name, row.smallest_memory_bytes, result.peak_live_bytes or 0
    if result.verdict then
      name = position == 1 and "PyTorch, as recorded" or row.setting and "PyTorch, " .. row.setting
        or "gpumem's pool, not for PyTorch"
    end
    cells[position + 1] = {
      name, bytes and size(bytes) or "not known",
      bytes and peak > 0 and "+" .. words.percent(bytes - peak, peak) or "",
      row.peak_reserved_bytes and size(row.peak_reserved_bytes)
        or row.completed and "not known" or "does not fit",
    }
  end
  return cells
end

return caveats
