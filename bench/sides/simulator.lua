--- Programs that load the simulator's own books: many streams, and many separate writes.
local gpumem = require "gpumem"
local support = require "bench_support"

local M = {}

---@param program fun(device: any, pool: any)
---@return table
local function on_a_new_simulator(program)
  local work = {}
  function work.time()
    collectgarbage()
    local device <close> = assert(gpumem.simulator())
    local pool <close> = assert(gpumem.resource.pool(device))
    local start = support.now()
    program(device, pool)
    assert(device:synchronize())
    local seconds = support.now() - start
    assert(#device:findings() == 0, "the simulator has findings")
    return seconds
  end
  return work
end

function M.streams(with)
  return on_a_new_simulator(function(device, pool)
    local streams = {}
    for i = 1, with.streams do
      streams[i] = assert(device:stream())
      local block <close> = assert(pool:allocate(256, streams[i]))
      assert(streams[i]:fill(block, 1))
    end
  end)
end

--- Each append is one byte, since the bytes that are copied grow with the square of their number.
function M.appends(with)
  return on_a_new_simulator(function(device, pool)
    local stream = assert(device:stream())
    local log <close> = assert(pool:allocate(with.appends, stream))
    local copy <close> = assert(pool:allocate(with.appends, stream))
    for i = 0, with.appends - 1 do
      assert(stream:fill(log:slice(i, 1), 1))
      assert(stream:copy(copy, log))
    end
  end)
end

return M
