-- The threads of the native twins. Each run is a process of its own, which fixes their number.

local support = require "spec.support"

-- Prints the bytes of its results.
local SCRIPT = [[
local gpumem = require "gpumem"
local function count_threads()
  local stat <close> = assert(io.open "/proc/self/stat")
  local tasks <close> = assert(io.popen("ls /proc/" .. stat:read "n" .. "/task"))
  return select(2, tasks:read "a":gsub("\n", ""))
end
local before = count_threads()
local exec = assert(gpumem.executor(assert(gpumem.device "cpu")))
assert(exec:silu(exec:upload { 1, 2, 3 }):read())
assert(count_threads() == before, "a small operation started a thread")

local list = {}
for i = 1, 3 * 150 * 37 do
  list[i] = math.sin(i)
end
for _, level in ipairs { "portable", "avx2", "avx512" } do
  require("gpumem_spec_hooks").limit_simd(level)
  for _, dtype in ipairs { "f32", "f16" } do
    local x = assert(exec:upload(list, { dtype = dtype, shape = { 3, 150, 37 } }))
    io.write(assert(exec:flash_attention(x, x, x, { causal = true }):read_bytes()))
    io.write(assert(exec:silu(exec:upload(x:read_bytes():rep(9), { dtype = dtype })):read_bytes()))
  end
end
assert(os.getenv "GPUMEM_THREADS" ~= "1" or count_threads() == before, "a thread was started")
]]

describe("the native twins", function()
  it("give the same bits on one thread as on five, and start none that they do not need", function()
    local alone = support.lua(SCRIPT, "GPUMEM_THREADS=1")
    local shared = support.lua(SCRIPT, "GPUMEM_THREADS=5")
    assert.same({ 0, "", 0, "" }, { alone.status, alone.stderr, shared.status, shared.stderr })
    assert.equal(3 * (4 + 2) * 10 * 3 * 150 * 37, #alone.stdout)
    assert.is_true(alone.stdout == shared.stdout)
  end)
end)
