-- How PyTorch's allocator gets memory and gives it back: in fixed segments, or in pages of
-- expandable ones.

local blocks = require "gpumem.allocators.torch.blocks"

local put, split, withdraw = blocks.put, blocks.split, blocks.withdraw

local MiB = 1 << 20
local SMALL_SEGMENT, LARGE_SEGMENT, LEAST_OWN_SEGMENT = 2 * MiB, 20 * MiB, 10 * MiB

---What stands behind the segments. Offsets and sizes are whole pages.
---@class gpumem.torch.Driver
---@field reserve fun(bytes: integer, stream: any): any Addresses only; nil on failure.
---@field map fun(memory: any, offset: integer, bytes: integer, page: integer): boolean
---@field unmap fun(memory: any, offset: integer, bytes: integer)
---@field release fun(memory: any)

---@class gpumem.torch.Segments
---@field limit integer
---@field reserved integer
---@field peak integer
---@field least_refused integer The lowest limit that would have changed a decision.
---@field recorded? { address: integer, bytes: integer } Where the next of that size goes.
---@field private lowest_key integer
---@field private is_expandable boolean
---@field private driver? gpumem.torch.Driver
local Segments = {}
Segments.__index = Segments

---@param is_expandable boolean
---@param limit integer
---@param driver? gpumem.torch.Driver
---@return gpumem.torch.Segments
function Segments.new(is_expandable, limit, driver)
  return setmetatable({
    is_expandable = is_expandable, limit = limit, driver = driver, reserved = 0, peak = 0,
    least_refused = math.maxinteger, lowest_key = 0,
  }, Segments)
end

---@param bytes integer
---@param step integer
---@return integer
local function round_up(bytes, step)
  return (bytes + step - 1) // step * step
end

---@param bin gpumem.torch.Bin
---@return integer
local function page_of(bin)
  return bin.is_small and SMALL_SEGMENT or LARGE_SEGMENT
end

---NVIDIA's driver mostly hands out falling addresses.
---@param bin gpumem.torch.Bin
---@param size integer
---@param key? integer
---@return gpumem.torch.Block? unmapped
function Segments:reserve(bin, size, key)
  local memory = self.driver and self.driver.reserve(size, bin.stream)
  if self.driver and not memory then
    return nil
  end
  local recorded = self.recorded
  key = key or recorded and recorded.bytes == size and recorded.address or self.lowest_key - size
  self.lowest_key, self.recorded = math.min(self.lowest_key, key), nil
  local segment = { bin = bin, key = key, memory = memory }
  segment.first = {
    size = size, key = key, state = "unmapped", segment = segment, before = false, after = false,
    freed_at = 0,
  }
  bin.segments[#bin.segments + 1] = self.is_expandable and segment or nil
  return segment.first
end

---@param block gpumem.torch.Block The segment goes if this is all of it, and unmapped.
function Segments:drop_if_empty(block)
  if block.state ~= "unmapped" or block.before or block.after then
    return
  end
  local segment = block.segment
  for position, known in ipairs(segment.bin.segments) do
    if known == segment then
      table.remove(segment.bin.segments, position)
    end
  end
  if self.driver then
    self.driver.release(segment.memory)
  end
end

---@param block gpumem.torch.Block Unmapped.
---@param size integer How much of its start to map.
---@return gpumem.torch.Block? free The block that has those bytes now.
function Segments:map(block, size)
  local segment, wanted = block.segment, self.reserved + size
  if wanted > self.limit then
    self.least_refused = math.min(self.least_refused, wanted)
  end
  if wanted > self.limit or self.driver and not self.driver.map(segment.memory,
    block.key - segment.key, size, self.is_expandable and page_of(segment.bin) or size) then
    self:drop_if_empty(block)
    return nil
  end
  self.reserved, self.peak = wanted, math.max(self.peak, wanted)
  if size < block.size then
    split(block, size)
  end
  return put(block, "free")
end

---@param block gpumem.torch.Block|false
---@param size integer
---@return boolean
local function has_room(block, size)
  while block and block.state ~= "used" and size > 0 do
    size, block = size - block.size, block.after
  end
  return size <= 0
end

---@param bin gpumem.torch.Bin
---@param size integer
---@return gpumem.torch.Block? start The lowest place where mapping more would make room.
local function find_gap(bin, size)
  for _, segment in ipairs(bin.segments) do
    ---@type gpumem.torch.Block|false
    local block = segment.first
    while block do
      local before = block.before
      local start = before and before.state == "free" and before or block
      if block.state == "unmapped" and has_room(start, size) then
        return start
      end
      block = block.after
    end
  end
end

---@param bin gpumem.torch.Bin
---@param size integer
---@param key? integer
---@return gpumem.torch.Block? unmapped
function Segments:reserve_expandable(bin, size, key)
  return self:reserve(bin, round_up(math.max(self.limit // 8 * 9, size), page_of(bin)), key)
end

---Gets new memory for a request.
---@param bin gpumem.torch.Bin
---@param size integer
---@return gpumem.torch.Block? block In no bin.
function Segments:get(bin, size)
  local block
  if self.is_expandable then
    block = find_gap(bin, size) or self:reserve_expandable(bin, size)
    while block and (block.state == "unmapped" or block.size < size) do
      local held = block.state == "free" and block.size or 0
      local gap = held > 0 and block.after or block
      block = self:map(gap, math.min(round_up(size - held, page_of(bin)), gap.size))
    end
  else
    size = size < LEAST_OWN_SEGMENT and page_of(bin) or round_up(size, SMALL_SEGMENT)
    block = self:reserve(bin, size)
    block = block and self:map(block, size)
  end
  if block then
    withdraw(block)
  end
  return block
end

---Takes over memory that a recording began with. Call it in the order of addresses.
---@param bin gpumem.torch.Bin
---@param key integer
---@param size integer
---@return gpumem.torch.Block? free The block that has it.
function Segments:adopt(bin, key, size)
  if not self.is_expandable then
    local block = self:reserve(bin, size, key)
    return block and self:map(block, size)
  end
  local segment = bin.segments[#bin.segments]
  local last = segment and segment.first ---@type gpumem.torch.Block?
  while last and last.after do
    last = last.after
  end
  if not last or last.state ~= "unmapped" or key < last.key or key + size > last.key + last.size
    or (key - last.key) % page_of(bin) ~= 0 then
    last = self:reserve_expandable(bin, size, key)
  end
  return last and size % page_of(bin) == 0
    and self:map(key > last.key and split(last, key - last.key) or last, size) or nil
end

---@param block gpumem.torch.Block
---@return boolean
function Segments:is_whole(block)
  return not (self.is_expandable or block.before or block.after)
end

---Gives back what it can of a free block: a whole fixed segment, or the pages that lie within it.
---@param block gpumem.torch.Block
function Segments:release(block)
  local segment = block.segment
  local first, size = block.key - segment.key, self:is_whole(block) and block.size or 0
  if self.is_expandable then
    local page = page_of(segment.bin)
    size = (first + block.size) // page * page - round_up(first, page)
    first = round_up(first, page)
  end
  if size <= 0 then
    return
  end
  withdraw(block)
  block.state = "used" -- so that its free ends do not join it again
  if segment.key + first > block.key then
    block = split(block, segment.key + first - block.key)
    put(block.before --[[@as gpumem.torch.Block]], "free")
  end
  if size < block.size then
    put(split(block, size), "free")
  end
  if self.driver then
    self.driver.unmap(segment.memory, first, size)
  end
  self.reserved = self.reserved - size
  self:drop_if_empty(put(block, "unmapped"))
end

return Segments
