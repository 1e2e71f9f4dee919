-- One stream uploads a batch and another copies it.
-- Fixed: the second stream waits for an event that follows the upload.

local gpumem = require "gpumem"

---@param run gpumem.Run
return function(run)
  local memory <close> = run:watch(assert(gpumem.resource.pool(run.device)))
  local upload <close> = assert(run.device:stream())
  local compute <close> = assert(run.device:stream())
  local batch <close> = assert(memory:allocate(4096, upload, "batch"))
  local result <close> = assert(memory:allocate(4096, compute, "result"))

  assert(upload:write(batch, ("x"):rep(4096)))
  assert(compute:wait(assert(upload:record())))
  assert(compute:copy(result, batch))

  assert(run.device:synchronize())
end
