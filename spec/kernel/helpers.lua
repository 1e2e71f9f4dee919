-- What the specs of kernels share: small PTX, and a place to run it.

local assert = require "luassert"
local gpumem = require "gpumem"
local support = require "spec.support"

local helpers = {}

-- A module's text, whose first line of `body` is line 4.
function helpers.ptx(body)
  return ".version 8.0\n.target sm_75\n.address_size 64\n" .. body
end

-- add(u32 count, u32 amount, u32 *x) adds the amount to each of the first `count` elements.
helpers.ADD = helpers.ptx [[
.visible .entry add(.param .u32 count, .param .u32 amount, .param .u64 x) {
  .reg .pred %past;
  .reg .u32 %count, %amount, %block, %size, %thread, %index, %value;
  .reg .u64 %x, %offset;
  ld.param.u32 %count, [count];
  ld.param.u32 %amount, [amount];
  ld.param.u64 %x, [x];
  mov.u32 %block, %ctaid.x;
  mov.u32 %size, %ntid.x;
  mov.u32 %thread, %tid.x;
  mad.lo.u32 %index, %block, %size, %thread;
  setp.ge.u32 %past, %index, %count;
  @%past ret;
  mul.wide.u32 %offset, %index, 4;
  add.u64 %x, %x, %offset;
  ld.global.u32 %value, [%x];
  add.u32 %value, %value, %amount;
  st.global.u32 [%x], %value;
  ret;
}
]]
helpers.ADD_SIGNATURE = { "u32", "u32", "inout" }

function helpers.kernel(device, ptx, name, signature)
  local module <close> = assert(device:load_ptx(ptx))
  return assert(module:kernel(name, signature))
end

function helpers.add_kernel(device)
  return helpers.kernel(device, helpers.ADD, "add", helpers.ADD_SIGNATURE)
end

-- A block on the stream that holds these 32-bit words.
function helpers.words(device, stream, words)
  local memory <close> = assert(gpumem.resource.pool(device))
  local block = assert(memory:allocate(#words * 4, stream, "words"))
  assert(block:write(string.pack(("I4"):rep(#words), table.unpack(words))))
  return block
end

function helpers.read_words(block)
  local words = { string.unpack(("I4"):rep(block.bytes // 4), assert(block:read())) }
  words[#words] = nil
  return words
end

-- A module whose kernel `test` runs `body`, with a 64-bit register for each name in `buffers`.
-- It also has %t, the thread's index; %b, the block's; and %p0-3, %r0-15 and %d0-15.
function helpers.test_ptx(buffers, body, declarations)
  local parameters, loads = {}, {}
  for i, name in ipairs(buffers) do
    parameters[i] = ".param .u64 " .. name
    loads[i] = (".reg .b64 %NAME; ld.param.u64 %NAME, [NAME];"):gsub("NAME", name)
  end
  return table.concat({
    ".version 8.7\n.target sm_90\n.address_size 64", declarations or "",
    ".visible .entry test(" .. table.concat(parameters, ", ") .. ") {", table.concat(loads, " "),
    ".reg .pred %p<4>; .reg .b32 %r<16>, %t, %b; .reg .b64 %d<16>;",
    "mov.u32 %t, %tid.x; mov.u32 %b, %ctaid.x;", body, "}",
  }, "\n")
end

-- support.device(), unless it is a card or a driver that is too old for `test_ptx`.
function helpers.recent_device(pending)
  local device = support.device()
  local module <close>, message = device:load_ptx(helpers.test_ptx({}, "ret;"))
  if not module and device:info().backend == "cuda" then
    support.skip(pending, "machine", "this needs PTX 8.7 and sm_90: " .. message)
  end
  return device
end

-- Runs the kernel `test` on buffers that start as these strings, and gives a list of what they
-- hold afterwards, or the failure.
function helpers.run_test(device, ptx, shape, ...)
  local memory <close> = assert(gpumem.resource.direct(device))
  local stream <close> = assert(device:stream())
  local signature, blocks = {}, {}
  for i, data in ipairs { ... } do
    signature[i], blocks[i] = "inout", assert(memory:allocate(#data, stream))
    assert(blocks[i]:write(data))
  end
  local kernel <close> = helpers.kernel(device, ptx, "test", signature)
  local ok, message, kind = stream:launch(kernel, shape, table.unpack(blocks))
  if ok then
    ok, message, kind = stream:synchronize()
  end
  local contents = {}
  for i, block in ipairs(blocks) do
    contents[i] = ok and assert(block:read())
    block:free()
  end
  return ok and contents, message, kind
end

-- The numbers in a string, each in the given format of string.unpack.
function helpers.unpack_all(format, data)
  local values, at = {}, 1
  while at <= #data do
    values[#values + 1], at = string.unpack(format, data, at)
  end
  return values
end

-- Asserts that one block of `threads` running `body` faults, on a simulator of its own.
function helpers.faults(text, threads, body, declarations)
  local sim <close> = assert(gpumem.simulator())
  local ptx = helpers.test_ptx({ "out" }, body, declarations)
  helpers.fails("Poisoned", text, helpers.run_test(sim, ptx, { block = threads }, ("\0"):rep(256)))
end

-- Asserts a failure of that kind whose message holds `text`.
function helpers.fails(kind, text, ...)
  assert.matches(text, support.fails(kind, ...), 1, true)
end

local has_nvrtc

-- `pending` is the calling spec's, since busted gives each file its own.
function helpers.need_nvrtc(pending)
  if has_nvrtc == nil then
    has_nvrtc = select(3, assert(gpumem.simulator()):compile("")) ~= "Unsupported"
  end
  if not has_nvrtc then
    support.skip(pending, "tool", "NVRTC is not installed")
  end
end

local has_headers

-- pip and NVIDIA's runtime images have NVRTC without them. A developer's toolkit must be found.
function helpers.need_toolkit_headers(pending)
  helpers.need_nvrtc(pending)
  if has_headers == nil then
    local module <close>, message = assert(gpumem.simulator()):compile("#include <cuda_fp16.h>")
    has_headers = module ~= nil or not message:find("open source file")
      or not support.bundled
  end
  if not has_headers then
    support.skip(pending, "tool", "the CUDA toolkit's headers are not installed")
  end
end

local has_cc

function helpers.need_cc(pending)
  if has_cc == nil then
    local source = support.temp_file("a.c", "#include <stdio.h>\nint main(void) { return 0; }")
    local binary = support.temp_path("a.out")
    has_cc = support.shell(support.command("cc", source, "-o", binary) .. " && "
      .. support.quote(binary)).status == 0
  end
  if not has_cc then
    support.skip(pending, "tool", "there is no working C compiler for the reference")
  end
end

return helpers
