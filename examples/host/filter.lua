-- The script of host.c. It gets a device and the host's functions, and gives a filter for frames.

local device, host = ...
local gpumem = require "gpumem"

local exec = assert(gpumem.executor(device))

---@param frame gpumem.Block The host's own memory, which it gets back once both are closed.
return function(frame)
  local block <close> = frame
  local input <close> = assert(exec:adopt(block, { dtype = "f32" }))
  local output <close> = assert(exec:silu(input))
  assert(host.show(output))
end
