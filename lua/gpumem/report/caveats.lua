-- What qualifies a replay's figures, in the words that the command and the report share.

local size = require("gpumem")._internal.format_size
local words = require "gpumem.internal.words"

local caveats = {}

local MOST_POOLS = 4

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

---@param oom gpumem.RecordedOom
---@return string caveat For the smallest card.
function caveats.card(oom)
  if oom.survived then
    return "The refused request is not counted: the job went on without it."
  end
  return "It is a lower bound: the job ran out of memory, and might have asked for more."
    .. (oom.replayed and "" or " The refused request is not counted.")
end

return caveats
