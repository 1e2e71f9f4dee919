-- interpreter.lua [ELEMENTS]: SiLU interpreted on the simulator, checks on, beside scalar C.
-- Both are timed by processor time, in turns, so that a busy machine affects them alike.

local gpumem = require "gpumem"

local ROUNDS = 9
local THREADS = 256
local ELEMENTS = assert(math.tointeger(tonumber(arg[1] or 2097152)), "ELEMENTS must be a count")

local KERNEL = [[
extern "C" __global__ void silu(int n, const float *x, float *y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = x[i] / (1.0f + expf(-x[i]));
}
]]

-- Reads the input, and writes the seconds of its second pass and then the output.
local SCALAR = [[
#include <math.h>
#include <stdio.h>
#include <time.h>

float x[N], y[N];

int main(void) {
  if (fread(x, sizeof x, 1, stdin) != 1) return 1;
  double seconds = 0;
  for (int pass = 0; pass < 2; pass++) {
    clock_t start = clock();
    for (int i = 0; i < N; i++) y[i] = x[i] / (1.0f + expf(-x[i]));
    seconds = (double)(clock() - start) / CLOCKS_PER_SEC;
  }
  return fwrite(&seconds, sizeof seconds, 1, stdout) + fwrite(y, sizeof y, 1, stdout) != 2;
}
]]

---@param contents string
---@return { path: string } file Removed when it is closed.
local function temporary(contents)
  local path = os.tmpname()
  local file <close> = assert(io.open(path, "wb"))
  assert(file:write(contents))
  return setmetatable({ path = path }, { __close = function() os.remove(path) end })
end

---@return string floats
local function make_input()
  math.randomseed(1)
  local floats = {}
  for i = 1, ELEMENTS do
    floats[i] = string.pack("f", 16 * math.random() - 8)
  end
  return table.concat(floats)
end

---@param times number[]
---@return number
local function median(times)
  table.sort(times)
  return times[(#times + 1) // 2]
end

local device <close> = assert(gpumem.simulator())
local module <close>, message, kind = device:compile(KERNEL)
if kind == "Unsupported" then
  return print("The interpreter's benchmark is skipped. " .. message)
end
local silu <close> = assert(assert(module, message):kernel("silu", { "i32", "in", "out" }))
local stream <close> = assert(device:stream())
local pool <close> = assert(gpumem.resource.pool(device))
local input = make_input()
local x <close> = assert(pool:allocate(#input, stream, "x"))
assert(x:write(input))

local source <close> = temporary(SCALAR)
local input_file <close> = temporary(input)
local program <close> = temporary("")
assert(os.execute(("cc -O2 -fno-tree-vectorize -DN=%d -x c %s -o %s -lm"):format(
  ELEMENTS, source.path, program.path)))

---@return number seconds, string output
local function run_scalar()
  local pipe <close> = assert(io.popen(program.path .. " <" .. input_file.path))
  local answer = pipe:read("a")
  local seconds, rest = string.unpack("d", answer)
  return seconds, answer:sub(rest)
end

-- The output is new each time, so that the simulator also has its initialization to track.
---@return number seconds, string output
local function run_interpreted()
  local y <close> = assert(pool:allocate(#input, stream, "y"))
  local shape = { grid = (ELEMENTS + THREADS - 1) // THREADS, block = THREADS }
  local start = os.clock()
  assert(stream:launch(silu, shape, ELEMENTS, x, y))
  assert(stream:synchronize())
  return os.clock() - start, (assert(y:read()))
end

local scalar_times, interpreted_times = {}, {}
local expected, actual
for round = 1, ROUNDS do
  scalar_times[round], expected = run_scalar()
  interpreted_times[round], actual = run_interpreted()
end
assert(#device:findings() == 0, "the simulator has findings")
for at = 1, #input, 4 do
  local difference = string.unpack("f", expected, at) - string.unpack("f", actual, at)
  assert(math.abs(difference) < 1e-5, "the results differ")
end

local scalar, interpreted = median(scalar_times), median(interpreted_times)
print(("SiLU of %d floats, medians of %d rounds"):format(ELEMENTS, ROUNDS))
for _, row in ipairs { { "scalar C", scalar }, { "sim, checks on", interpreted } } do
  local name, nanos = row[1], row[2] * 1e9
  print(("%-16s %9.2f ms %8.2f ns an element"):format(name, nanos / 1e6, nanos / ELEMENTS))
end
print(("%-16s %9.1f"):format("ratio", interpreted / scalar))
