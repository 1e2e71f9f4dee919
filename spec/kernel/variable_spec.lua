local gpumem = require "gpumem"
local helpers = require "spec.kernel.helpers"
local support = require "spec.support"

local fails = helpers.fails

-- step() adds both of `taps` to ns::total.
local PTX = helpers.ptx [[
.visible .global .align 4 .u32 _ZN2ns5totalE = 100;
.visible .const .align 4 .u32 taps[2] = {1, 2};
.global .align 1 .b8 $str[2] = {97, 0};
.visible .entry step() {
  .reg .u32 %a, %b;
  .reg .u64 %generic;
  ld.const.u32 %a, [taps];
  cvta.const.u64 %generic, taps;
  ld.u32 %b, [%generic + 4];
  add.u32 %a, %a, %b;
  red.global.add.u32 [_ZN2ns5totalE], %a;
  ret;
}]]

describe("module:variable", function()
  it("shows the first contents, and what launches and the host write, in stream order", function()
    local device = support.device()
    local module <close> = assert(device:load_ptx(PTX))
    local step <close> = assert(module:kernel("step"))
    local taps <close> = assert(module:variable("taps"))
    local total <close> = assert(module:variable("ns::total"))
    assert.same({ "taps", 8, { 1, 2 } }, { taps.tag, taps.bytes, helpers.read_words(taps) })
    local stream <close> = assert(device:stream())
    assert(stream:launch(step, {}))
    assert(stream:write(taps, string.pack("I4I4", 10, 20)))
    assert(stream:launch(step, {}))
    assert(stream:synchronize())
    assert.same({ 133 }, helpers.read_words(total))
    support.fails("OutOfBounds", taps:write(("x"):rep(9)))
    assert.same({}, device:findings())
  end)

  it("belongs to one module, which it and storage over it keep loaded", function()
    local device = support.device()
    local module, other = assert(device:load_ptx(PTX)), assert(device:load_ptx(PTX))
    local taps, others <close> = assert(module:variable("taps")), assert(other:variable("taps"))
    assert(module:close() and other:close())
    assert(taps:write(string.pack("I4", 7)))
    local exec <close> = assert(gpumem.executor(device))
    local x <close> = assert(exec:adopt(taps, { dtype = "u32" }))
    assert(taps:close())
    collectgarbage()
    assert.same({ { 7, 2 }, { 1, 2 } }, { x:read(), helpers.read_words(others) })
    assert.same({}, device:findings())
  end)

  it("lists the variables there are", function()
    local device = support.device()
    local module <close> = assert(device:load_ptx(PTX))
    assert.equal("InvalidArgument: no variable is named 'step'; the module has ns::total, taps",
      support.fails("InvalidArgument", module:variable("step")))
    local plain <close> = assert(device:load_ptx(helpers.ADD))
    fails("InvalidArgument", "the module has no variables", plain:variable("taps"))
    support.raises("string expected", plain.variable, plain)
  end)

  it("finds what CUDA C declares, whether or not it is static", function()
    helpers.need_nvrtc(pending)
    local module <close> = assert(support.device():compile [[
      namespace ns { __constant__ int a[2] = {1, 2}; }
      namespace { __device__ int b = 3; }
      static __device__ int c = 4;
      __global__ void use() { b += ns::a[c++]; }]])
    for name, words in pairs { ["ns::a"] = { 1, 2 }, b = { 3 }, c = { 4 } } do
      local variable <close> = assert(module:variable(name))
      assert.same(words, helpers.read_words(variable))
    end
  end)

  it("that is written beside a launch on another stream is a race on every seed", function()
    for seed = 1, 4 do
      for _, name in ipairs { "taps", "ns::total" } do
        local sim <close> = assert(gpumem.simulator { seed = seed })
        local module <close> = assert(sim:load_ptx(PTX))
        local variable <close> = assert(module:variable(name))
        local one <close>, other = assert(sim:stream()), assert(sim:stream())
        assert(one:launch(assert(module:kernel("step")), {}))
        assert(other:fill(variable, 0))
        assert(sim:synchronize())
        local findings = sim:findings()
        assert.same({ 1, "Race", name }, { #findings, findings[1].kind, findings[1].tag })
      end
    end
  end)

  it("unloads the module with its last holder, also after the driver has refused", function()
    local sim <close> = assert(gpumem.simulator())
    local module = assert(sim:load_ptx(PTX))
    assert(sim:inject { call = "cuModuleGetGlobal", error = "OUT_OF_MEMORY" })
    support.fails("OutOfMemory", module:variable("taps"))
    local taps = assert(module:variable("taps"))
    assert(module:close())
    assert.is_nil(sim:calls().cuModuleUnload)
    assert(taps:close())
    assert.equal(1, sim:calls().cuModuleUnload)
    assert.same({}, sim:findings())
  end)
end)
