-- gpumem_alloc.h, through the module that the specs of hosts use.
local gpumem = require "gpumem"

local module = arg[-1]:gsub("starve/starving_host$", "host/host_calls.so")
local host = assert(package.loadlib(module, "luaopen_host_calls"))()

local OK, OUT_OF_MEMORY = 0, 1

local function release(held)
  assert(not held.pointer or host.free(held.handle, held.pointer) == OK, "the free failed")
  assert(not held.handle or host.close(held.handle) == OK, "the close failed")
end

local function run(try, device)
  local pool <close> = try(gpumem.resource.pool, device)
  local held <close> = setmetatable({ handle = false, pointer = false }, { __close = release })
  held.handle = try(host.take, pool)
  held.pointer = try(function()
    local pointer, status = host.allocate(held.handle, 100)
    assert(status == OK or status == OUT_OF_MEMORY and pool:stats().live_blocks == 0, status)
    return status == OK and pointer or nil, status ~= OK and "OutOfMemory" or nil
  end)
end

return { run = run }
