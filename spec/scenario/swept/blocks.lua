-- For ./run sweep: the built-in scenarios stop at a failure. This one goes on, so that it also
-- meets whatever the failure left behind in the resource.

local stack = require "gpumem.builtin.support.stack"

local MIB = 1 << 20

-- One driver call fails in a run, and a faulty resource may refuse once more.
local function insist(method, ...)
  for _ = 1, 4 do
    local result = method(...)
    if result then
      return result
    end
  end
  error("it never recovered")
end

local function blocks(run)
  local memory <close> = run:watch(stack.build(stack.layers(run, 16 * MIB),
    run.device))
  local streams = { insist(run.device.stream, run.device), insist(run.device.stream, run.device) }
  local held, fills, live_bytes = {}, {}, 0
  local function empty(slot)
    local block = held[slot]
    for _, offset in ipairs(block and { 0, block.bytes - 1 } or {}) do
      assert(insist(block.read, block, 1, offset):byte() == fills[slot], "wrong contents")
    end
    live_bytes = live_bytes - (block and block.bytes or 0)
    return block and block:free()
  end

  for step = 1, 12 do
    run:phase("steps to " .. (step + 3) // 4 * 4)
    local slot, own, other = step % 3, streams[step % 2 + 1], streams[(step + 1) % 2 + 1]
    empty(slot)
    local block = insist(memory.allocate, memory, math.random(3 * MIB), own)
    held[slot], fills[slot], live_bytes = block, step, live_bytes + block.bytes
    if memory:supports_block_use_tracking() then
      insist(other.use, other, { write = { block } }, function() return other:fill(block, step) end)
    else
      insist(own.fill, own, block, step)
    end
    assert(memory:stats().live_bytes == live_bytes, "wrong counter: live_bytes")
    if step == 6 then
      memory:trim()
    end
  end

  run:phase("drain")
  for slot = 0, 2 do
    empty(slot)
  end
  insist(memory.trim, memory)
  assert(memory:bytes_outstanding() == 0, "wrong counter: bytes_outstanding")
  -- Asked twice, since an async resource gives its last figure when the driver's answer fails.
  assert(math.min(memory:stats().reserved_bytes, memory:stats().reserved_bytes) == 0,
    "wrong counter: reserved_bytes")
end

return { run = blocks, params = { resource = "pool" } }
