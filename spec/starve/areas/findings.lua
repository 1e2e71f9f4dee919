-- The checks may miss a bug for want of memory, but must survive.
local gpumem = require "gpumem"

return function(try)
  local device <close> = try(gpumem.simulator, { memory = "64MiB" })
  local memory <close> = try(gpumem.resource.guard, try(gpumem.resource.pool, device))
  local one <close>, two = try(device.stream, device), try(device.stream, device)
  local block <close> = try(memory.allocate, memory, 4096, one, "raced")
  try(one.fill, one, block, 1)
  try(two.fill, two, block, 2)
  try(device.synchronize, device)
  local beyond = try(device.wrap, device, block.ptr + 4096, 8)
  try(one.fill, one, beyond, 3)
  block:free()
  try(device.inject, device, { call = "cuStreamSynchronize", error = "ILLEGAL_ADDRESS" })
  one:synchronize()
  for _, finding in ipairs(try(device.findings, device)) do
    assert(finding.kind and finding.message)
  end
  try(device.clear_findings, device)
end
