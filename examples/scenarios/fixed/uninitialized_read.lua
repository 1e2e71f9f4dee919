-- A batch of three rows goes into a block for four, and the whole block is read back.
-- Fixed: the block is cleared first, since new device memory holds whatever was there before.

local gpumem = require "gpumem"

---@param run gpumem.Run
return function(run)
  local memory <close> = run:watch(assert(gpumem.resource.pool(run.device)))
  local stream <close> = assert(run.device:stream())
  local row_bytes = 1024
  local padded <close> = assert(memory:allocate(4 * row_bytes, stream, "padded batch"))

  assert(stream:fill(padded, 0))
  assert(stream:write(padded, ("x"):rep(3 * row_bytes)))

  run:log("read", #assert(padded:read()), "bytes")
end
