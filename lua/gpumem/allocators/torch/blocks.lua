-- The blocks that tile a segment, and the bins that hold the free ones in the order of size.

---@class gpumem.torch.Block
---@field size integer
---@field key integer Its address, which breaks ties between equal sizes.
---@field state "used"|"free"|"unmapped"
---@field segment gpumem.torch.Segment
---@field before gpumem.torch.Block|false
---@field after gpumem.torch.Block|false
---@field freed_at integer Its bin's count of searches when it became free.

---@class gpumem.torch.Segment
---@field bin gpumem.torch.Bin
---@field key integer
---@field first gpumem.torch.Block
---@field memory any What the driver gave for it.

---The small or the large memory of one stream in one pool.
---@class gpumem.torch.Bin
---@field [integer] gpumem.torch.Block The free blocks.
---@field is_small boolean
---@field pool integer 0, or the number of a private pool.
---@field stream any
---@field searches { count: integer } Shared by a pool's streams.
---@field segments gpumem.torch.Segment[] The expandable ones.

local blocks = {}

local insert, remove = table.insert, table.remove

---@param bin gpumem.torch.Bin
---@param size integer
---@param key integer
---@return integer position Of the first block that is not less.
local function search(bin, size, key)
  local low, high = 1, #bin + 1
  while low < high do
    local middle = (low + high) >> 1
    local block = bin[middle]
    local found = block.size
    if found < size or found == size and block.key < key then
      low = middle + 1
    else
      high = middle
    end
  end
  return low
end
blocks.search = search

---Takes a free block out of its bin.
---@param block gpumem.torch.Block
local function withdraw(block)
  local bin = block.segment.bin
  local position = search(bin, block.size, block.key)
  while bin[position] ~= block do
    position = position + 1
  end
  remove(bin, position)
end
blocks.withdraw = withdraw

---Splits a block that is in no bin.
---@param block gpumem.torch.Block It keeps the first `size` bytes.
---@param size integer
---@return gpumem.torch.Block rest In the same state.
function blocks.split(block, size)
  local after = block.after
  local rest = {
    size = block.size - size, key = block.key + size, state = block.state, segment = block.segment,
    before = block, after = after, freed_at = 0,
  }
  if after then
    after.before = rest
  end
  block.size, block.after = size, rest
  return rest
end

---@param block gpumem.torch.Block It takes in the next one. Neither is in a bin.
local function absorb(block)
  local taken = block.after --[[@as gpumem.torch.Block]]
  local after = taken.after
  block.size, block.after = block.size + taken.size, after
  if after then
    after.before = block
  end
end
blocks.absorb = absorb

---Puts a block that is in no bin into a state, and joins it with its neighbours in that state.
---@param block gpumem.torch.Block
---@param state "free"|"unmapped"
---@return gpumem.torch.Block joined
function blocks.put(block, state)
  local before, after, is_free = block.before, block.after, state == "free"
  if after and after.state == state then
    if is_free then
      withdraw(after)
    end
    absorb(block)
  end
  if before and before.state == state then
    if is_free then
      withdraw(before)
    end
    absorb(before)
    block = before
  end
  block.state = state
  if is_free then
    local bin = block.segment.bin
    block.freed_at = bin.searches.count
    insert(bin, search(bin, block.size, block.key), block)
  end
  return block
end

return blocks
