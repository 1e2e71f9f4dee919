--- Allocating from Lua, and loading a trace.
local gpumem = require "gpumem"
local support = require "bench_support"

local M = {}

--- Replaces live blocks at random. The time includes collecting every userdata that was replaced.
local function allocate_and_free(memory, with)
  collectgarbage(with.collector)
  local held, live, random = {}, with.live, 1
  for i = 1, live do
    held[i] = assert(memory:allocate(4096))
  end
  local function time()
    local start = support.now()
    for _ = 1, with.pairs do
      random = random * 6364136223846793005 + 1
      local slot = (random >> 33) % live + 1
      held[slot]:free()
      held[slot] = memory:allocate(4096)
    end
    collectgarbage()
    collectgarbage()
    return support.now() - start
  end
  return { time = time, units = with.pairs }
end

function M.pool(with)
  local pool = assert(gpumem.resource.pool(assert(gpumem.device "cpu")))
  return allocate_and_free(pool, with)
end

function M.empty(with)
  return allocate_and_free(support.empty(), with)
end

function M.load_trace(with)
  local trace = require "gpumem.trace"
  local function time()
    support.trim_heap()
    local start = support.now()
    local _ <close> = assert(trace.load(with.path))
    return support.now() - start
  end
  return { time = time }
end

return M
