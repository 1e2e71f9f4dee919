-- A step needs two blocks, and is tried again with half the batch when the second does not fit.
-- Fixed: <close> frees the first block on every way out of the step.

local gpumem = require "gpumem"

---@param memory gpumem.Resource
---@param bytes integer
---@return boolean? done
---@return string? message
local function step(memory, bytes)
  local input <close> = assert(memory:allocate(bytes, nil, "input"))
  local workspace, message = memory:try_allocate(3 * bytes, nil, "workspace")
  if not workspace then
    return nil, message
  end
  assert(workspace:free())
  assert(input:free())
  return true
end

---@param run gpumem.Run
return function(run)
  local pool <close> = assert(gpumem.resource.pool(run.device))
  local memory <close> = run:watch(assert(gpumem.resource.budget(pool, "3MiB")))

  if not step(memory, 1 << 20) then
    assert(step(memory, 1 << 19))
  end
end
