local gpumem = require "gpumem"

-- A shortage during the trial kernel poisons the fresh context too, and the next try must pass.
local function recover(device)
  local exec, message = gpumem.executor(device)
  return exec, message and message:gsub("did not work %(cuMemcpyDtoHAsync", "not enough memory")
end

return function(try)
  local device <close> = try(gpumem.simulator, { memory = "64MiB", recoverable = true })
  local before <close> = try(gpumem.executor, device)
  local lost <close> = try(before.upload, before, { 1 })
  try(before.fault, before)
  assert(try(device.health, device) == "poisoned")
  assert(not lost:read())
  local after <close> = try(recover, device)
  local fresh <close> = try(after.upload, after, { 2 })
  assert(try(fresh.read, fresh)[1] == 2)
end
