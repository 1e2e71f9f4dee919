-- The pool on a device without virtual memory management.
local gpumem = require "gpumem"

return {
  device = gpumem._internal.test_device,
  run = function(try, device)
    local stream <close> = try(device.stream, device)
    local pool <close> = try(gpumem.resource.pool, device, { limit = "8MiB" })
    try(pool.allocate, pool, "3MiB", stream):free()
    local large <close> = try(pool.allocate, pool, "7MiB")
    large:free()
    try(pool.trim, pool)
    assert(pool:stats().reserved_bytes == 0)
  end,
}
