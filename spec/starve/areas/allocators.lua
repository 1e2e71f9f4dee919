local gpumem = require "gpumem"

-- Only gpumem's side is starved for real: a refusal inside these functions cannot corrupt them.
local PASSING_ON = {
  allocate = function(upstream, bytes, stream) return upstream:allocate(bytes, stream) end,
  free = function(_, piece) return piece:free() end,
}

local function run(try, device)
  local stream <close> = try(device.stream, device)
  local pool <close> = try(gpumem.resource.pool, device)
  local memory <close> = try(gpumem.resource.custom, pool, PASSING_ON)
  local block <close> = try(memory.allocate, memory, 1000, stream, "piece")
  try(stream.fill, stream, block, 5)
  assert(try(block.read, block, 1) == "\5")
  try(memory.trim, memory)
end

return { run = run, may_miss_frees = true }
