-- The decisions of PyTorch's caching allocator: which cached block serves a request, and what is
-- given back when the card is full. segments.lua gets and returns the memory.

local Segments = require "gpumem.allocators.torch.segments"
local blocks = require "gpumem.allocators.torch.blocks"

local put, search, split = blocks.put, blocks.search, blocks.split

local LEAST_BLOCK, LARGEST_SMALL = 512, 1 << 20
local FIRST_KEY = math.mininteger

---@class gpumem.torch.Cache
---@field settings gpumem.torch.Settings
---@field segments gpumem.torch.Segments
---@field guide? fun(): integer In a replay, before each event: gives the stream, and sets these.
---@field pool integer The private pool of the next request, or 0.
---@field place? gpumem.torch.Block The block that it must take, which is in no bin.
---@field is_full? boolean Whether it gets new memory only after some has been given back.
---@field private bins gpumem.torch.Bin[] In the order of first use.
---@field private pools table<integer, table> By pool, smallness and stream, the same bins.
local Cache = {}
Cache.__index = Cache

---@param settings gpumem.torch.Settings
---@param capacity integer
---@param driver? gpumem.torch.Driver Without one it only counts.
---@return gpumem.torch.Cache
function Cache.new(settings, capacity, driver)
  local limit = math.min(capacity, settings.limit or capacity)
  return setmetatable({
    settings = settings, segments = Segments.new(settings.is_expandable, limit, driver), pool = 0,
    bins = {}, pools = {},
  }, Cache)
end

---@param pool integer
---@param is_small boolean
---@param stream any
---@return gpumem.torch.Bin
function Cache:bin(pool, is_small, stream)
  local number = is_small and 2 * pool + 1 or 2 * pool + 2
  local kind = self.pools[number] or { searches = { count = 0 }, bins = {} }
  local bin = kind.bins[stream]
  if not bin then
    bin = {
      is_small = is_small, pool = pool, stream = stream, searches = kind.searches, segments = {},
    }
    self.pools[number], kind.bins[stream], self.bins[#self.bins + 1] = kind, bin, bin
  end
  return bin
end

---@param bytes integer
---@param divisions? integer[]
---@return integer
local function round(bytes, divisions)
  local step = LEAST_BLOCK
  if divisions then
    local exponent = math.floor(math.log(bytes, 2))
    local count = divisions[math.min(math.max(exponent - 19, 1), 16)] or 0
    step = count > 1 and bytes > LEAST_BLOCK * count and (1 << exponent) // count or step
  end
  return (bytes + step - 1) // step * step
end

---A block at the end of what is mapped counts as all that it could grow to.
---@param block gpumem.torch.Block
---@return integer
local function reach(block)
  local after = block.after
  return after and after.state == "unmapped" and block.size + after.size or block.size
end

---@param bin gpumem.torch.Bin
---@param size integer
---@return gpumem.torch.Block? block Out of its bin.
function Cache:find(bin, size)
  local settings, searches = self.settings, bin.searches
  searches.count = searches.count + 1
  local position = search(bin, size, FIRST_KEY)
  while settings.is_expandable and bin[position + 1]
    and reach(bin[position + 1]) < reach(bin[position]) do
    position = position + 1
  end
  local block = bin[position]
  -- A block of max_split or more is kept for requests of nearly its size.
  if not block or block.size >= settings.max_split
    and (size < settings.max_split or block.size >= size + settings.max_rounding) then
    return nil
  end
  return table.remove(bin, position)
end

---Over the threshold, gives back the large segments that have been idle for longest.
function Cache:collect_garbage()
  local segments, idle, total_age = self.segments, {}, 0
  local target = math.floor(self.settings.threshold * segments.limit)
  for _, bin in ipairs(segments.reserved > target and self.bins or {}) do
    for _, block in ipairs(bin.pool == 0 and not bin.is_small and bin or {}) do
      if segments:is_whole(block) then
        idle[#idle + 1] = { block = block, age = bin.searches.count - block.freed_at }
        total_age = total_age + idle[#idle].age
      end
    end
  end
  while segments.reserved > target and idle[1] do
    local mean, kept = total_age / #idle, {}
    for _, entry in ipairs(idle) do
      if entry.age >= mean then
        total_age = total_age - entry.age
        segments:release(entry.block)
      else
        kept[#kept + 1] = entry
      end
    end
    idle = kept
  end
end

---Gives back the least of the stream's oversize segments that makes room, or else the largest ones.
---@param bin gpumem.torch.Bin
---@param size integer
---@return boolean is_enough
function Cache:release_oversize(bin, size)
  local least, segments = self.settings.max_split, self.segments
  local wanted = math.max(size, least)
  local position = math.min(search(bin, wanted, FIRST_KEY), #bin)
  while wanted > 0 and position > 0 and bin[position].size >= least do
    if segments:is_whole(bin[position]) then
      wanted = wanted - bin[position].size
      segments:release(bin[position])
    end
    position = position - 1
  end
  return wanted <= 0
end

---Gives back all the idle memory of a pool.
---@param pool? integer All pools by default.
function Cache:empty(pool)
  for _, bin in ipairs(self.bins) do
    if bin.pool == (pool or bin.pool) then
      for _, block in ipairs(table.move(bin, 1, #bin, 1, {})) do
        self.segments:release(block)
      end
    end
  end
end

---@param bin gpumem.torch.Bin
---@param size integer
---@return gpumem.torch.Block? block In no bin.
function Cache:grow(bin, size)
  local segments = self.segments
  if self.settings.threshold then
    self:collect_garbage()
  end
  local block = not (self.is_full and bin.pool == 0) and segments:get(bin, size)
    or self:release_oversize(bin, size) and segments:get(bin, size)
  -- Nothing can be freed while a graph is captured.
  if not block and bin.pool == 0 then
    self:empty(0)
    block = segments:get(bin, size)
  end
  return block or nil
end

---@param bytes integer
---@param stream any Any key that stands for it.
---@return gpumem.torch.Block? block Nil if there is no room.
function Cache:allocate(bytes, stream)
  local settings, block = self.settings, self.place
  if bytes > self.segments.limit then
    self.segments.least_refused = math.min(self.segments.least_refused, bytes)
    return nil
  end
  local size = round(bytes, settings.divisions)
  if not block then
    local bin = self:bin(self.pool, size <= LARGEST_SMALL, stream)
    block = self:find(bin, size) or self:grow(bin, size)
    if not block then
      return nil
    end
  end
  block.state = "used"
  local spare = block.size - size
  if spare >= LEAST_BLOCK and (settings.is_expandable or block.segment.bin.is_small
    or size < settings.max_split and spare > LARGEST_SMALL) then
    put(split(block, size), "free")
  end
  return block
end

---@param block gpumem.torch.Block
function Cache.free(block)
  put(block, "free")
end

return Cache
