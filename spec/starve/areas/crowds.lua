-- Enough streams for a block to index its uses, and for an async resource to merge its frees.
local gpumem = require "gpumem"

return function(try, device)
  local memory <close> = try(gpumem.resource.async, device)
  local shared <close> = try(memory.allocate, memory, 1)
  try(shared.write, shared, "x")
  for i = 1, 66 do
    local stream <close> = try(device.stream, device)
    if i <= 20 then
      try(memory.prepare_block_use, memory, shared, stream, "read")
      try(memory.finish_block_use, memory, shared, stream, "read")
    end
    try(memory.allocate, memory, 1, stream):free()
  end
  assert(try(shared.read, shared) == "x")
  try(memory.reap_pending, memory)
  assert(memory:bytes_outstanding() == 1)
end
