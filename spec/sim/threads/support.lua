-- Runs kernels on private simulators, for the specs of the checks inside a kernel.

local assert = require "luassert"
local gpumem = require "gpumem"
local helpers = require "spec.kernel.helpers"
local support = require "spec.support"

local threads = {}

threads.WORDS = 4096

-- Gives the findings of the kernel `test`, whose one argument is a block of zeros named "data".
function threads.findings(ptx, shape, seed)
  local sim <close> = assert(gpumem.simulator { seed = seed })
  local memory <close> = assert(gpumem.resource.direct(sim))
  local stream <close> = assert(sim:stream())
  local kernel <close> = helpers.kernel(sim, ptx, "test", { "inout" })
  local data <close> = assert(memory:allocate(4 * threads.WORDS, stream, "data"))
  assert(stream:fill(data, 0))
  assert(stream:launch(kernel, shape, data))
  local findings = sim:findings()
  assert(#findings > 0 or sim:health() == "healthy", select(2, sim:health()))
  return findings
end

-- The PTX of a kernel with this body, which starts on line 4 if there is no `prelude`. It has
-- `data`, its thread's index `t`, and its block's `b`.
function threads.compile(pending, body, fixed, prelude)
  helpers.need_nvrtc(pending)
  local sim <close> = assert(gpumem.simulator())
  local module <close>, message = sim:compile((prelude or "") .. [[

extern "C" __global__ void test(int *data) {
  const int t = threadIdx.x, b = blockIdx.x;
]] .. body .. "}", { defines = { FIXED = fixed and 1 or 0 }, cache = false })
  if not module and support.bundled and message:find "open source file" then
    support.skip(pending, "tool", "the CUDA toolkit's headers are not installed")
  end
  return assert(module, message).ptx
end

-- Asserts that no seed gives a finding.
function threads.is_clean(ptx, shape)
  for seed = 1, 4 do
    assert.same({}, threads.findings(ptx, shape, seed))
  end
end

-- Asserts that on every seed there are findings, all of that kind, and one has the words.
function threads.finds(kind, words, ptx, shape)
  for seed = 1, 4 do
    local messages = {}
    for i, finding in ipairs(threads.findings(ptx, shape, seed)) do
      assert.equal(kind, finding.kind, finding.message)
      messages[i] = finding.message
    end
    assert.matches(words, table.concat(messages, "\n"), 1, true)
  end
end

return threads
