-- The shipped kernels beyond element 2^32. Interpreting a whole grid that large would take hours,
-- so one block runs, with the index of a far one written into its PTX.

local gpumem = require "gpumem"
local reference = require "spec.ops.reference"
local support = require "spec.support"

local FAR = 1 << 32

-- Gives the `count` floats from element FAR on, of the input and of the output that `launch` wrote.
local function run_far_block(path, registers, count, launch)
  local sim = assert(gpumem.simulator())
  local ptx = support.read_file(path):gsub("%%n?ctaid%.[xy]", registers)
  local memory, stream = gpumem.resource.direct(sim), assert(sim:stream())
  local input <close> = assert(memory:allocate(4 * (FAR + count), stream))
  local output <close> = assert(memory:allocate(4 * (FAR + count), stream))
  local x, format = {}, ("f"):rep(count)
  for i = 1, count do
    x[i] = (i * 37 % 64 - 32) / 16
  end
  assert(input:write(format:pack(table.unpack(x)), 4 * FAR))
  assert(launch(stream, assert(sim:load_ptx(ptx)), input, output))
  local y = { format:unpack(assert(output:read(4 * count, 4 * FAR))) }
  table.remove(y)
  assert.same({}, sim:findings())
  return x, y
end

describe("beyond element 2^32", function()
  for _, count in ipairs { 2048, 5 } do
    it(("SiLU finds a block of %d elements"):format(count), function()
      local x, y = run_far_block("src/ops/silu/silu.ptx", { ["%ctaid.x"] = FAR // 2048 }, count,
        function(stream, module, input, output)
          local kernel = assert(module:kernel("silu_f32", { "in", "out", "u64" }))
          return stream:launch(kernel, { block = 256 }, input, output, FAR + count)
        end)
      assert(reference.compare(reference.silu(x), y, "f32", 1e-6, 0))
    end)
  end

  it("attention finds its head, in a grid of several rows", function()
    local shape, head = { 2, 1 }, FAR // 2
    local registers = { ["%nctaid.x"] = head // 2 - 1, ["%ctaid.y"] = 2, ["%ctaid.x"] = 2 }
    local x, y = run_far_block("src/ops/attention/attention.ptx", registers, 2,
      function(stream, module, input, output)
        local kernel = assert(module:kernel("flash_attention_32_small",
          { "in", "in", "in", "out", "struct" }))
        return stream:launch(kernel, { block = 128 }, input, input, input, output,
          string.pack("JJJJJJiiiifi", head + 1, 1, 2, 2, 2, 2, 1, 1, 1, 0, 1 / math.log(2), 0))
      end)
    assert(reference.compare(reference.attention(x, x, x, shape, {}), y, "f32", 1e-6, 0))
  end)
end)
