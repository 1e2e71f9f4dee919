-- The operations of `churn`. Each does its work on a workbench and can say it as a line of Lua.
--
-- An operation names blocks by slot and does nothing where it does not apply, such as a free of an
-- empty slot. So any part of a sequence is a sequence too, which is what shrinking needs.

local workbench = require "gpumem.builtin.support.workbench"

---@class gpumem.churn.Operation
---@field name string The player's method.
---@field slot integer
---@field other integer A second slot.
---@field stream integer
---@field byte integer
---@field bytes? integer

---@class gpumem.churn.Player
---@field bench gpumem.Workbench
---@field blocks table<integer, gpumem.Block> By slot.
---@field live_bytes integer
---@field refusals integer
---@field lines? string[] If set, it gets the Lua of all that is done.
local Player = {}
Player.__index = Player

---@param format string
---@param ... any
function Player:say(format, ...)
  if self.lines then
    table.insert(self.lines, format:format(...))
  end
end

---Without use tracking, a block stays on its own stream.
---@param stream gpumem.Stream
---@param block? gpumem.Block
---@return boolean
function Player:can_use(stream, block)
  return block ~= nil
    and (block.stream_id == stream.id or self.bench.memory:supports_block_use_tracking())
end

---@param stream integer
---@param blocks string
---@param call string
function Player:say_use(stream, blocks, call)
  if self.bench.memory:supports_block_use_tracking() then
    self:say("assert(stream[%d]:use({ %s }, function()", stream, blocks)
    self:say("  return stream[%d]:%s", stream, call)
    self:say("end))")
  else
    self:say("assert(stream[%d]:%s)", stream, call)
  end
end

---@param operation gpumem.churn.Operation
function Player:allocate(operation)
  local slot, bytes, stream = operation.slot, operation.bytes or 1, operation.stream
  if self.blocks[slot] then
    return
  end
  self:say('block[%d] = assert(memory:try_allocate(%d, stream[%d], "slot %d"))',
    slot, bytes, stream, slot)
  self.blocks[slot] = self.bench:try_allocate(bytes, self.bench.streams[stream], "slot " .. slot)
  if self.blocks[slot] then
    self.live_bytes = self.live_bytes + bytes
    return
  end
  self.refusals = self.refusals + 1
  if self.lines then
    self.lines[#self.lines] = ("assert(not memory:try_allocate(%d, stream[%d]))"):format(
      bytes, stream)
  end
end

---@param operation gpumem.churn.Operation
function Player:free(operation)
  local block = self.blocks[operation.slot]
  if block then
    self:say("assert(block[%d]:free())", operation.slot)
    self.blocks[operation.slot], self.live_bytes = nil, self.live_bytes - block.bytes
    self.bench:free(block)
  end
end

---@param operation gpumem.churn.Operation
function Player:fill(operation)
  local block, stream = self.blocks[operation.slot], self.bench.streams[operation.stream]
  if self:can_use(stream, block) then
    if self.lines then
      self:say_use(operation.stream, ("write = { block[%d] }"):format(operation.slot),
        ("fill(block[%d], %d)"):format(operation.slot, operation.byte))
    end
    self.bench:fill(block, stream, operation.byte)
  end
end

---@param operation gpumem.churn.Operation
function Player:copy(operation)
  local to, from = self.blocks[operation.slot], self.blocks[operation.other]
  local stream = self.bench.streams[operation.stream]
  if to ~= from and self:can_use(stream, to) and self:can_use(stream, from)
    and to.bytes <= from.bytes and self.bench:byte_of(from) then
    if self.lines then
      self:say_use(operation.stream,
        ("read = { block[%d] }, write = { block[%d] }"):format(operation.other, operation.slot),
        ("copy(block[%d], block[%d]:slice(0, %d))"):format(operation.slot, operation.other,
          to.bytes))
    end
    self.bench:copy(to, from, stream)
  end
end

---@param operation gpumem.churn.Operation
function Player:check(operation)
  local block = self.blocks[operation.slot]
  local byte = block and self.bench:byte_of(block)
  if byte then
    if self.lines then
      local length, offsets = workbench.samples(block.bytes)
      for _, offset in ipairs(offsets) do
        self:say('assert(assert(block[%d]:read(%d, %d)) == ("\\%d"):rep(%d), "wrong contents")',
          operation.slot, length, offset, byte, length)
      end
    end
    self.bench:check(block)
  end
end

function Player:count()
  self:say('assert(memory:stats().live_bytes == %d, "wrong counter")', self.live_bytes)
  local counted = self.bench.memory:stats().live_bytes
  if counted ~= self.live_bytes then
    error(("wrong counter: live_bytes is %d, not %d"):format(counted, self.live_bytes))
  end
end

---Looking makes a simulator run its queued work, so it is part of the sequence.
function Player:look()
  self:say("device:findings()")
  self.bench.device:findings()
end

---@param operation gpumem.churn.Operation
function Player:delay(operation)
  self:say("assert(stream[%d]:delay(0.2))", operation.stream)
  assert(self.bench.streams[operation.stream]:delay(0.2))
end

---Its blocks and its queued work outlive the handle.
---@param operation gpumem.churn.Operation
function Player:replace_stream(operation)
  local streams, index = self.bench.streams, operation.stream
  self:say("assert(stream[%d]:close())", index)
  assert(streams[index]:close())
  self:say("stream[%d] = assert(device:stream())", index)
  streams[index] = assert(self.bench.device:stream())
end

function Player:reap()
  self:say("assert(memory:reap_pending())")
  assert(self.bench.memory:reap_pending())
end

function Player:trim()
  self:say("assert(memory:trim())")
  assert(self.bench.memory:trim())
end

---@param operation gpumem.churn.Operation
function Player:play(operation)
  self[operation.name](self, operation)
end

---@param bench gpumem.Workbench
---@param lines? string[]
---@return gpumem.churn.Player
return function(bench, lines)
  local player = { bench = bench, blocks = {}, live_bytes = 0, refusals = 0, lines = lines }
  return setmetatable(player, Player)
end
