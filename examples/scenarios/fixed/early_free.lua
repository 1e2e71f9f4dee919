-- A side stream backs up a block, which is then freed.
-- Fixed: stream:use tells the block of the copy, so its free waits for that.

local gpumem = require "gpumem"

---@param run gpumem.Run
return function(run)
  local memory <close> = run:watch(assert(gpumem.resource.pool(run.device)))
  local main <close> = assert(run.device:stream())
  local side <close> = assert(run.device:stream())
  local activations <close> = assert(memory:allocate(4096, main, "activations"))
  local backup <close> = assert(memory:allocate(4096, side, "backup"))
  assert(activations:write(("x"):rep(4096)))

  assert(side:use({ read = { activations } }, function()
    return side:copy(backup, activations)
  end))
  assert(activations:free())

  assert(run.device:synchronize())
end
