local gpumem = require "gpumem"

local function work(memory, stream, nested)
  assert(memory:allocate(100, stream)):free()
  return nested, stream
end

-- The thread's new Lua state also loads the module.
return function(try, device)
  local memory <close> = try(gpumem.resource.direct, device)
  local stream <close> = try(device.stream, device)
  local _, nested, same = try(function()
    local thread <close> = assert(gpumem.thread(work, memory, stream, { { "deep" } }))
    return thread:join()
  end)
  assert(nested[1][1] == "deep" and same == stream)
end
