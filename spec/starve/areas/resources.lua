local gpumem = require "gpumem"

local resource = gpumem.resource

local function exercise(try, memory, one, two)
  local small = try(memory.allocate, memory, 1000, one, "small")
  local large <close> = try(memory.try_allocate, memory, "3MiB", two, ("long tag"):rep(20))
  try(two.use, two, { write = { small } }, function() return two:fill(small, 5) end)
  try(memory.prepare_block_use, memory, small, nil, "read")
  try(memory.record_block_use, memory, small)
  assert(try(small.read, small, 1) == "\5")
  assert(#try(memory.live, memory) == 2)
  assert(try(memory.stats, memory).live_bytes == 1000 + large.bytes)
  small:free()
  try(memory.allocate, memory, 500, two):free()
  large:free()
  try(memory.trim, memory)
  assert(memory:bytes_outstanding() == 0)
end

return function(try, device)
  local one <close> = try(device.stream, device)
  local two <close> = try(device.stream, device)
  local pool <close> = try(resource.pool, device, { limit = "8MiB" })
  local async <close> = try(resource.async, device)
  exercise(try, pool, one, two)
  exercise(try, try(resource.budget, async, "4MiB"), one, two)
  exercise(try, try(resource.guard, try(resource.faulty, pool, { after = 99 })), one, two)
end
