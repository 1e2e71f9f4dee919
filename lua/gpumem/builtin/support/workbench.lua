-- What the built-in scenarios work with: a resource, streams, and blocks whose contents are known.
-- Closing a workbench frees whatever it still holds, so a scenario may stop at any error.

local gpumem = require "gpumem"
local params = require "gpumem.builtin.support.params"
local stack = require "gpumem.builtin.support.stack"

-- A block up to four times this size is checked whole; of a larger one, four parts are.
local SAMPLE_BYTES = 4096

---@class gpumem.Workbench
---@field device gpumem.Device
---@field memory gpumem.Resource
---@field streams gpumem.Stream[]
---@field limit integer What the resource can hold at most.
---@field package leaf string The kind of resource at the bottom.
---@field is_reserve_limited boolean
---@field private held table<gpumem.Block, gpumem.Stream> Each live block's own stream.
---@field private contents table<gpumem.Block, integer> The byte that each is full of, if any.
---@field private fills integer
---@field package tries integer For a block, so as to outlast the refusals of faulty layers.
local Workbench = {}
Workbench.__index = Workbench

local workbench = {}

---A workbench on a resource that exists. It takes over the handle.
---@param device gpumem.Device
---@param memory gpumem.Resource
---@param stream_count integer
---@return gpumem.Workbench
function workbench.on(device, memory, stream_count)
  local self = setmetatable({
    device = device, memory = memory, streams = {}, held = {}, contents = {}, fills = 0,
    tries = 1,
  }, Workbench)
  for i = 1, stream_count do
    local stream, message = device:stream()
    if not stream then
      self:__close()
      error(message, 0)
    end
    self.streams[i] = stream
  end
  return self
end

---A watched workbench, from the run's parameters `resource`, `limit` and `streams`.
---@param run gpumem.Run
---@return gpumem.Workbench
function workbench.open(run)
  params.check(run)
  local limit = params.limit(run)
  local layers, leaf = stack.layers(run, limit)
  local memory <close> = stack.build(layers, run.device)
  local total_bytes = assert(run.device:info()).total_bytes
  local self = workbench.on(run.device, run:watch(memory), run.params.streams or 0)
  self.limit, self.leaf = math.min(limit, total_bytes), leaf
  self.tries = 1 << select(2, run.params.resource:gsub("faulty", ""))
  self.is_reserve_limited = (leaf == "pool" or leaf:find("%.lua$") ~= nil)
    and layers[1]:find(limit .. "[ }]*%)$") ~= nil
  return self
end

---A size up to `largest`, as likely to be in one power of two as in another.
---@param largest integer
---@return integer
function workbench.random_size(largest)
  return math.min(math.ceil(largest ^ math.random()), largest)
end

workbench.format_size = gpumem._internal.format_size

---@return gpumem.Stream
function Workbench:any_stream()
  return self.streams[math.random(#self.streams)]
end

---A block with nothing written to it, or nil and why there is no room. Other failures raise.
---@param bytes integer
---@param stream gpumem.Stream
---@param tag string
---@return gpumem.Block? block
---@return string? refusal
function Workbench:try_allocate(bytes, stream, tag)
  local block, message, kind = self.memory:try_allocate(bytes, stream, tag)
  if block then
    self.held[block] = stream
  elseif kind ~= "OutOfMemory" and kind ~= "OutOfBudget" then
    error(message, 2)
  end
  return block, message
end

---The same, but it retries after a faulty resource's refusals, and queues a fill of the block.
---@param bytes integer
---@param stream gpumem.Stream
---@param tag string
---@return gpumem.Block? block
---@return string? refusal
function Workbench:allocate(bytes, stream, tag)
  local refusals = {}
  for _ = 1, self.tries do
    local block, refusal = self:try_allocate(bytes, stream, tag)
    if block then
      self:fill(block, stream)
      return block
    end
    table.insert(refusals, refusal)
  end
  return nil, table.concat(refusals, "; then ")
end

---As stream:use. Over a resource that tracks no uses, it makes the stream and each block's own
---wait for each other.
---@param stream gpumem.Stream
---@param blocks { read: gpumem.Block[]?, write: gpumem.Block[]? }
---@param queue fun(): true?, string?
function Workbench:use(stream, blocks, queue)
  if self.memory:supports_block_use_tracking() then
    assert(stream:use(blocks, queue))
    return
  end
  local function order(is_before)
    for _, list in ipairs { blocks.read or {}, blocks.write or {} } do
      for _, block in ipairs(list) do
        local own = self.held[block]
        if own ~= stream then
          local event <close> = assert((is_before and own or stream):record())
          assert((is_before and stream or own):wait(event))
        end
      end
    end
  end
  order(true)
  assert(queue())
  order(false)
end

---Queues a fill, by default with a byte that the blocks before it did not get.
---@param block gpumem.Block
---@param stream gpumem.Stream
---@param byte? integer
function Workbench:fill(block, stream, byte)
  self.fills = self.fills + 1
  self.contents[block] = byte or self.fills % 255 + 1
  self:use(stream, { write = { block } }, function()
    return stream:fill(block, self.contents[block])
  end)
end

---Queues a copy that fills `to` from the start of `from`, after a delay in milliseconds.
---@param to gpumem.Block
---@param from gpumem.Block
---@param stream gpumem.Stream
---@param delay? number
function Workbench:copy(to, from, stream, delay)
  self.contents[to] = self.contents[from]
  self:use(stream, { read = { from }, write = { to } }, function()
    if delay then
      assert(stream:delay(delay))
    end
    return stream:copy(to, assert(from:slice(0, to.bytes)))
  end)
end

---The parts of a block that a check reads.
---@param bytes integer
---@return integer length
---@return integer[] offsets
function workbench.samples(bytes)
  if bytes <= 4 * SAMPLE_BYTES then
    return bytes, { 0 }
  end
  return SAMPLE_BYTES, { 0, bytes // 3, bytes // 3 * 2, bytes - SAMPLE_BYTES }
end

---Nil if nothing was written to the block.
---@param block gpumem.Block
---@return integer? byte
function Workbench:byte_of(block)
  return self.contents[block]
end

---Waits for the block, and raises unless it holds what was last written to it.
---@param block gpumem.Block
function Workbench:check(block)
  local byte = self.contents[block]
  local length, offsets = workbench.samples(block.bytes)
  local wanted = string.char(byte):rep(length)
  for _, offset in ipairs(offsets) do
    local data = assert(block:read(length, offset))
    if data ~= wanted then
      local at = 1
      while data:byte(at) == byte do
        at = at + 1
      end
      error(("wrong contents: block '%s' (%d bytes) has %d at offset %d, where %d was written")
        :format(block.tag, block.bytes, data:byte(at), offset + at - 1, byte), 2)
    end
  end
end

---Frees the block without waiting for its work.
---@param block gpumem.Block
function Workbench:free(block)
  self.held[block], self.contents[block] = nil, nil
  assert(block:free())
end

---Always 0 over `async`, where the driver decides what stays reserved.
---@return integer
function Workbench:reserved_bytes()
  return self.leaf == "async" and 0 or self.memory:stats().reserved_bytes
end

---Once every block is freed, raises unless the resource kept to its limit and can give all its
---memory back.
function Workbench:check_empty()
  assert(self.memory:trim())
  local stats = self.memory:stats()
  stats.reserved_bytes = self:reserved_bytes()
  local peak = self.is_reserve_limited and stats.peak_reserved_bytes or stats.peak_live_bytes
  if peak > self.limit then
    error(("wrong counter: a peak of %d bytes under a limit of %d"):format(peak, self.limit), 2)
  end
  for _, name in ipairs { "live_blocks", "live_bytes", "pending_bytes", "reserved_bytes" } do
    if stats[name] ~= 0 then
      error(("wrong counter: %s is %d with every block freed and the resource trimmed"):format(
        name, stats[name]), 2)
    end
  end
end

function Workbench:__close()
  local blocks = {}
  for block in pairs(self.held) do
    blocks[#blocks + 1] = block
  end
  -- A table's order changes from run to run, and the driver's calls must not.
  table.sort(blocks, function(a, b)
    return a.generation < b.generation
  end)
  -- An error may have cut a use short, and then a free would not wait for it. The wait is tried
  -- twice, since the first may only report an earlier failure.
  if #blocks > 0 and not self.device:synchronize() then
    self.device:synchronize()
  end
  for _, handles in ipairs { blocks, self.streams, { self.memory } } do
    for _, handle in ipairs(handles) do
      handle:close()
    end
  end
end

return workbench
