-- One stream uploads a batch and another copies it.
-- The bug: nothing makes the copy wait for the upload.

local gpumem = require "gpumem"

---@param run gpumem.Run
return function(run)
  local memory <close> = run:watch(assert(gpumem.resource.pool(run.device)))
  local upload <close> = assert(run.device:stream())
  local compute <close> = assert(run.device:stream())
  local batch <close> = assert(memory:allocate(4096, upload, "batch"))
  local result <close> = assert(memory:allocate(4096, compute, "result"))

  assert(upload:write(batch, ("x"):rep(4096)))
  assert(compute:copy(result, batch))

  assert(run.device:synchronize())
end
