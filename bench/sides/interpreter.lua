--- SiLU as a user would write it in CUDA C, interpreted on the simulator, and the same in scalar C.
local gpumem = require "gpumem"
local support = require "bench_support"

local THREADS = 256

local KERNEL = [[
extern "C" __global__ void silu(int n, const float *x, float *y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = x[i] / (1.0f + expf(-x[i]));
}
]]

local M = {}

function M.interpreted(with)
  local device = assert(gpumem.simulator())
  local module, message, kind = device:compile(KERNEL, { cache = false })
  if kind == "Unsupported" then
    return nil, "it needs NVRTC"
  end
  local silu = assert(assert(module, message):kernel("silu", { "i32", "in", "out" }))
  local stream, pool = assert(device:stream()), assert(gpumem.resource.pool(device))
  local x = assert(pool:allocate(4 * with.elements, stream))
  assert(x:write(support.floats(with.elements, 1)))
  local shape = { grid = (with.elements + THREADS - 1) // THREADS, block = THREADS }
  local work = { units = with.elements }
  local y ---@type any

  -- The output is new each time, so that the simulator also has its initialization to track.
  function work.time()
    local _ <close> = y
    y = assert(pool:allocate(x.bytes, stream))
    local start = support.now()
    assert(stream:launch(silu, shape, with.elements, x, y))
    assert(stream:synchronize())
    return support.now() - start
  end

  function work.result()
    assert(#device:findings() == 0, "the simulator has findings")
    return (assert(y:read()))
  end
  return work
end

function M.scalar(with)
  local input = support.floats(with.elements, 1)
  return {
    units = with.elements,
    time = function() return select(2, support.scalar_silu(input)) end,
    result = function() return (support.scalar_silu(input)) end,
  }
end

return M
