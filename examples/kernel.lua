-- Compiles a CUDA C kernel and runs it on the default device, then shows the simulator catching
-- the same kernel as it overruns a block.

local gpumem = require "gpumem"

local SOURCE = [[
extern "C" __global__ void saxpy(int n, float a, const float *x, float *y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += a * x[i];
}
]]

---Computes y += 10 x on blocks of four floats, telling the kernel that they have `count`.
---@param device gpumem.Device
---@param count integer
local function run(device, count)
  local module <close>, message, kind = device:compile(SOURCE)
  if kind == "Unsupported" then
    print(message)
    os.exit(true)
  end
  assert(module, message)
  local saxpy <close> = assert(module:kernel("saxpy", { "i32", "f32", "in", "inout" }))
  local stream <close> = assert(device:stream())
  local pool <close> = assert(gpumem.resource.pool(device))
  local x <close> = assert(pool:allocate(16, stream, "x"))
  local y <close> = assert(pool:allocate(16, stream, "y"))
  assert(stream:write(x, string.pack("ffff", 1, 2, 3, 4)))
  assert(stream:write(y, string.pack("ffff", 0.5, 0.5, 0.5, 0.5)))
  assert(stream:launch(saxpy, { grid = 1, block = 32 }, count, 10, x, y))
  print(saxpy)
  local result, fault = y:read()
  print("  " .. (result and ("y = %g %g %g %g"):format(string.unpack("ffff", result)) or fault))
end

run(assert(gpumem.device()), 4)

local sim <close> = assert(gpumem.simulator())
run(sim, 5)
for _, finding in ipairs(sim:findings()) do
  print("  " .. finding.message)
end
