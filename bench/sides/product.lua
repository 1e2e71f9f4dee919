--- A matrix product in tiles of 16 x 16, as in CUDA's programming guide, and the same in scalar C.
--- A has `rows` rows of `width` floats, and B is square.
local gpumem = require "gpumem"
local support = require "bench_support"

local TILE = 16

local KERNEL = [[
extern "C" __global__ void product(int width, const float *a, const float *b, float *c) {
  __shared__ float left[16][16], right[16][16];
  int x = threadIdx.x, y = threadIdx.y;
  int row = blockIdx.y * 16 + y, column = blockIdx.x * 16 + x;
  float sum = 0;
  for (int start = 0; start < width; start += 16) {
    left[y][x] = a[row * width + start + x];
    right[y][x] = b[(start + y) * width + column];
    __syncthreads();
    for (int k = 0; k < 16; k++) sum += left[y][k] * right[k][x];
    __syncthreads();
  }
  c[row * width + column] = sum;
}
]]

local OPENCL_KERNEL = [[
kernel void product(int width, global const float *a, global const float *b, global float *c) {
  local float left[16][16], right[16][16];
  int x = get_local_id(0), y = get_local_id(1);
  int row = get_global_id(1), column = get_global_id(0);
  float sum = 0;
  for (int start = 0; start < width; start += 16) {
    left[y][x] = a[row * width + start + x];
    right[y][x] = b[(start + y) * width + column];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int k = 0; k < 16; k++) sum += left[y][k] * right[k][x];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  c[row * width + column] = sum;
}
]]

local M = {}

---@param with { rows: integer, width: integer }
---@return string a
---@return string b
local function inputs(with)
  return support.floats(with.rows * with.width, 1), support.floats(with.width * with.width, 2)
end

---@param with { device: "sim"|"cpu", rows: integer, width: integer }
---@return table? work
---@return string? why It cannot run.
function M.interpreted(with)
  local device = assert(gpumem.device(with.device))
  local module, message, kind = device:compile(KERNEL, { cache = false })
  if kind == "Unsupported" then
    return nil, "it needs NVRTC"
  end
  local product = assert(assert(module, message):kernel("product", { "i32", "in", "in", "out" }))
  local stream, pool = assert(device:stream()), assert(gpumem.resource.pool(device))
  local blocks = {}
  for i, data in ipairs { inputs(with) } do
    blocks[i] = assert(pool:allocate(#data, stream))
    assert(blocks[i]:write(data))
  end
  local shape = { grid = { with.width // TILE, with.rows // TILE }, block = { TILE, TILE } }
  local work = { units = with.rows * with.width }
  local c ---@type any

  -- The output is new each time, so that the simulator also has its initialization to track.
  function work.time()
    local _ <close> = c
    c = assert(pool:allocate(blocks[1].bytes, stream))
    local start = support.now()
    assert(stream:launch(product, shape, with.width, blocks[1], blocks[2], c))
    assert(stream:synchronize())
    return support.now() - start
  end

  function work.result()
    assert(#device:findings() == 0, "the device has findings")
    return (assert(c:read()))
  end
  return work
end

---@param with { rows: integer, width: integer }
---@return table work
function M.scalar(with)
  local a, b = inputs(with)
  return {
    units = with.rows * with.width,
    time = function() return select(2, support.scalar_product(a, b, with.width)) end,
    result = function() return (support.scalar_product(a, b, with.width)) end,
  }
end

--- Runs the OpenCL kernel on matrices of ones, on as many threads as Oclgrind likes.
---@param rows integer
---@param width integer
---@return number seconds Of the whole command.
local function run_oclgrind(rows, width)
  local source, job = os.tmpname(), os.tmpname()
  local tall, square = ("<size=%d fill=1>"):format(4 * rows * width), 4 * width * width
  for path, text in pairs {
    [source] = OPENCL_KERNEL,
    [job] = ("%s\nproduct\n%d %d 1\n16 16 1\n<size=4> %d\n%s\n<size=%d fill=1>\n%s\n"):format(
      source, width, rows, width, tall, square, tall),
  } do
    local file <close> = assert(io.open(path, "w"))
    assert(file:write(text))
  end
  local start = support.now()
  local pipe = assert(io.popen(("oclgrind-kernel --data-races '%s' 2>&1"):format(job)))
  local output, succeeded = pipe:read "a", pipe:close()
  local seconds = support.now() - start
  os.remove(source)
  os.remove(job)
  assert(succeeded and not output:find "%S", output)
  return seconds
end

--- Its start and its compiler are left out, by taking off the time of a single tile.
---@param with { rows: integer, width: integer }
---@return table? work
---@return string? why It cannot run.
function M.oclgrind(with)
  if not os.execute "command -v oclgrind-kernel >/dev/null" then
    return nil, "it needs the Debian package oclgrind"
  elseif os.getenv "GPUMEM_BENCH_CPU_TIME" then
    return nil, "its processor time is another process's"
  end
  return {
    units = with.rows * with.width,
    time = function()
      return math.max(0, run_oclgrind(with.rows, with.width) - run_oclgrind(TILE, TILE))
    end,
  }
end

return M
