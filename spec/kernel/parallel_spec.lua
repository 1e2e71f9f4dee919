-- Each launch is long enough to spread over the host's threads, and gets a process with four.
local helpers = require "spec.kernel.helpers"
local support = require "spec.support"

local SCRIPT = [[
local gpumem = require "gpumem"
local device = assert(gpumem.device "cpu")
local stream = assert(device:stream())
local out = assert(gpumem.resource.direct(device):allocate(%d, stream))
assert(stream:fill(out, 0))
local kernel = assert(assert(device:load_ptx(%q)):kernel("test", { "inout" }))
local ok, message = stream:launch(kernel, { grid = %d, block = %d }, out)
if ok then ok, message = stream:synchronize() end
io.write(ok and assert(out:read()) or message)
]]

-- Gives what the kernel printed, and then its buffer or the message of its failure.
local function run(launch, body)
  local ptx = helpers.test_ptx({ "out" }, body, launch.declarations)
  local result = support.lua(SCRIPT:format(launch.bytes or 16, ptx, launch.grid, launch.block or 1),
    "GPUMEM_THREADS=4 GPUMEM_KERNEL_STEPS=" .. (launch.steps or 0))
  assert.equal(0, result.status, result.stderr)
  return result.stdout
end

local function busy(rounds)
  return ("{ mov.u32 %%r15, %s; busy: sub.s32 %%r15, %%r15, 1; setp.gt.s32 %%p3, %%r15, 0;"
    .. " @%%p3 bra busy; }"):format(rounds)
end

describe("blocks on cpu's threads", function()
  it("each run once", function()
    local out = run({ grid = 1000, bytes = 4000 }, busy(300) .. [[
      mad.wide.u32 %d0, %b, 4, %out; ld.u32 %r0, [%d0]; add.u32 %r0, %r0, %b; st.u32 [%d0], %r0;]])
    assert.equal(4000, #out)
    for i, value in ipairs(helpers.unpack_all("I4", out)) do
      assert.equal(i - 1, value)
    end
  end)

  it("lose no atomic update", function()
    local out = run({ grid = 2000, block = 64 },
      "red.global.add.u32 [%out], 1; atom.add.f64 %d0, [%out+8], 0.5;")
    assert.equal(string.pack("I8d", 128000, 64000), out)
  end)

  it("exclude each other with a spin lock", function()
    local out = run({ grid = 500 }, [[
      spin: atom.cas.b32 %r0, [%out], 0, 1; setp.ne.u32 %p0, %r0, 0; @%p0 bra spin;
      membar.gl; ld.u64 %d0, [%out+8];]] .. busy(100) .. [[
      add.u64 %d0, %d0, 1; st.u64 [%out+8], %d0; membar.gl; atom.exch.b32 %r0, [%out], 0;]])
    assert.equal(string.pack("I8I8", 0, 500), out)
  end)

  it("see a flag and its value together when they look back", function()
    local out = run({ grid = 2000, bytes = 16 * 2000 }, busy(50) .. [[
      mad.wide.u32 %d0, %b, 16, %out; mov.u64 %d2, 0; setp.eq.u32 %p0, %b, 0; @%p0 bra publish;
      spin: ld.volatile.v2.u64 {%d1, %d2}, [%d0+-16]; setp.eq.u64 %p0, %d1, 0; @%p0 bra spin;
      publish: add.u64 %d2, %d2, 3; st.volatile.v2.u64 [%d0], {1, %d2};]])
    assert.equal(string.pack("I8I8", 1, 6000), out:sub(-16))
  end)

  it("meet at a barrier of the whole grid", function()
    local out = run({ grid = 300 }, busy(1000) .. [[
      red.release.gpu.add.u32 [%out], 1;
      spin: ld.acquire.gpu.u32 %r0, [%out]; setp.lt.u32 %p0, %r0, 300; @%p0 bra spin;
      red.add.u32 [%out+8], %r0;]])
    assert.equal(string.pack("I8I8", 300, 90000), out)
  end)

  it("do not time out while they wait for a block that is within the limit", function()
    local out = run({ grid = 4, steps = 1e6 }, [[
      setp.ne.u32 %p0, %b, 0; @%p0 bra spin;]] .. busy(100000) .. [[st.volatile.u32 [%out], 1;
      spin: ld.volatile.u32 %r0, [%out]; setp.eq.u32 %p0, %r0, 0; @%p0 bra spin;
      red.add.u32 [%out+8], 1;]])
    assert.equal(string.pack("I8I8", 1, 4), out)
  end)

  it("time out when none of them ends", function()
    assert.matches("timed out", run({ grid = 64, steps = 1e5 }, "forever: bra forever;"))
  end)

  it("all stop at a fault, which names its block", function()
    local message = run({ grid = 64 }, busy(2000) .. [[
      setp.eq.u32 %p0, %b, 37; mov.u64 %d0, 16; @%p0 st.u32 [%d0], 1;
      spin: ld.volatile.u32 %r0, [%out]; setp.eq.u32 %p0, %r0, 0; @%p0 bra spin;]])
    assert.matches("block %(37,0,0%).*a 4%-byte store to 0x10, an illegal address", message)
  end)

  it("print in the order of their numbers", function()
    local declarations = [[
      .extern .func (.param .b32 count) vprintf(.param .b64 format, .param .b64 values);
      .global .b8 format[4] = {37, 100, 32, 0};]]
    local out = run({ grid = 100, declarations = declarations }, busy(500) .. [[
      .local .u32 value; st.local.u32 [value], %b;
      cvta.global.u64 %d0, format; cvta.local.u64 %d1, value; call (%r0), vprintf, (%d0, %d1);]])
    local expected = {}
    for block = 0, 99 do
      expected[block + 1] = block .. " "
    end
    assert.equal(table.concat(expected) .. ("\0"):rep(16), out)
  end)
end)

describe("blocks on sim", function()
  it("look back at lower ones, though few of them fit at once", function()
    local gpu = assert(require("gpumem").simulator())
    local ptx = helpers.test_ptx({ "out" }, [[
      .local .align 4 .b8 large[262144]; st.local.u32 [large], 0;
      mad.wide.u32 %d0, %b, 4, %out; mov.u32 %r0, 0; setp.eq.u32 %p0, %b, 0; @%p0 bra publish;
      spin: ld.volatile.u32 %r0, [%d0+-4]; setp.eq.u32 %p0, %r0, 0; @%p0 bra spin;
      publish: add.u32 %r0, %r0, 1; st.volatile.u32 [%d0], %r0;]])
    local out = assert(helpers.run_test(gpu, ptx, { grid = 100 }, ("\0"):rep(400)))
    assert.equal(string.pack("I4", 100), out[1]:sub(-4))
  end)
end)
