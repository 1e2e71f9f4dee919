-- PyTorch's allocator, with fixed and with expandable segments, on a card that it fills.
local torch = require "gpumem.allocators.torch"

return function(run)
  for _, expands in ipairs { false, true } do
    run:phase(expands and "expandable" or "fixed")
    local memory <close> =
      assert(torch(run.device, { expandable_segments = expands, limit = "64MiB" }))
    local stream <close> = assert(run.device:stream())
    local small <close> = assert(memory:allocate(100))
    for _, size in ipairs { "30MiB", "50MiB" } do
      local block <close> = assert(memory:allocate(size, stream))
      assert(stream:fill(block, 1))
    end
    assert(small:write("small"))
    assert(memory:trim())
  end
end
