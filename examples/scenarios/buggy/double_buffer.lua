-- A double-buffered upload: the host fills one pinned buffer while the other is on its way.
-- The bug: a buffer is filled again while its last copy may still be reading it.

local gpumem = require "gpumem"

local BYTES, BATCHES = 4096, 6

---@param run gpumem.Run
return function(run)
  local pinned <close> = assert(gpumem.resource.pool(run.device, { memory = "pinned" }))
  local memory <close> = run:watch(assert(gpumem.resource.pool(run.device)))
  local stream <close> = assert(run.device:stream())
  local buffers <close> = assert(pinned:allocate(2 * BYTES, stream, "buffers"))
  local dataset <close> = assert(memory:allocate(BATCHES * BYTES, stream, "dataset"))

  for batch = 0, BATCHES - 1 do
    local slot = batch % 2
    local buffer = assert(buffers:slice(slot * BYTES, BYTES))
    assert(buffer:write(string.char(batch):rep(BYTES)))
    assert(stream:copy(assert(dataset:slice(batch * BYTES, BYTES)), buffer))
  end

  for batch = 0, BATCHES - 1 do
    local arrived = assert(dataset:read(BYTES, batch * BYTES))
    assert(arrived == string.char(batch):rep(BYTES), "a batch was overwritten on its way")
  end
end
