-- A side stream backs up a block, which is then freed.
-- The bug: the free is ordered on the block's own stream, and the copy may still be queued.

local gpumem = require "gpumem"

---@param run gpumem.Run
return function(run)
  local memory <close> = run:watch(assert(gpumem.resource.pool(run.device)))
  local main <close> = assert(run.device:stream())
  local side <close> = assert(run.device:stream())
  local activations <close> = assert(memory:allocate(4096, main, "activations"))
  local backup <close> = assert(memory:allocate(4096, side, "backup"))
  assert(activations:write(("x"):rep(4096)))

  assert(side:copy(backup, activations))
  assert(activations:free())

  assert(run.device:synchronize())
end
