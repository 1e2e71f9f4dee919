-- Pinned and managed memory, and a simulator with two GPUs.
local gpumem = require "gpumem"

local R = gpumem.resource

return {
  device = function() return gpumem.simulator { gpus = 2 } end,
  run = function(try, device)
    local far <close> = try(device.gpu, device, 1)
    local stream <close> = try(device.stream, device, { priority = -1 })
    local pinned <close> = try(R.pool, device, { memory = "pinned" })
    local managed <close> = try(R.direct, far, { memory = "managed" })
    local pool <close> = try(R.pool, far)
    try(pinned.allocate, pinned, 64, stream):close()
    local host <close> = try(pinned.allocate, pinned, 6, stream)
    local shared <close> = try(managed.allocate, managed, 4)
    local distant <close> = try(pool.allocate, pool, 4)
    -- A failure ends the scope, which frees blocks that the other GPU's stream may be using.
    local _ <close> = setmetatable({}, { __close = function() stream:synchronize() end })
    try(host.write, host, "ab.cd.")
    try(stream.copy_2d, stream, distant, host, { width = 2, height = 2, from_pitch = 3 })
    try(stream.prefetch, stream, shared, "host")
    try(stream.copy, stream, shared, distant)
    try(stream.copy, stream, host, shared)
    try(device.synchronize, device)
    assert(try(host.read, host, 4) == "abcd")
  end,
}
