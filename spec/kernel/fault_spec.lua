-- Kernels that fault. Each runs on a private simulator or in a child, since a fault is for good.

local gpumem = require "gpumem"
local helpers = require "spec.kernel.helpers"
local support = require "spec.support"

-- Thread 5 of block 2 alone reaches the instruction, which is on line 11.
local function faulty_ptx(instruction)
  return helpers.ptx([[
    .visible .entry faulty(.param .u64 address) {
      .reg .pred %spared; .reg .u32 %block, %thread; .reg .u64 %address;
      ld.param.u64 %address, [address];
      mov.u32 %block, %ctaid.x; mov.u32 %thread, %tid.x;
      mad.lo.u32 %thread, %block, 100, %thread;
      setp.ne.u32 %spared, %thread, 205;
      @%spared ret;
      ]] .. instruction .. [[
      ret;
    }]])
end

local STORE = "st.global.u32 [%address], %thread;"
local LOAD = "ld.volatile.global.u32 %thread, [%address];"

local function assert_names_the_place(message)
  for _, part in ipairs { "'faulty'", "block (2,0,0)", "thread (5,0,0)", "line 11" } do
    assert.matches(part, message, 1, true)
  end
end

describe("a kernel poisons a simulator", function()
  local sim, stream, block

  before_each(function()
    sim = assert(gpumem.simulator())
    stream = assert(sim:stream())
    block = helpers.words(sim, stream, { 1, 2 })
  end)

  local function fault(instruction, address)
    local kernel = helpers.kernel(sim, faulty_ptx(instruction), "faulty", { "u64" })
    assert.is_true(stream:launch(kernel, { grid = 4, block = 8 }, address))
    local message = support.fails("Poisoned", stream:synchronize())
    assert_names_the_place(message)
    return message, kernel
  end

  it("by a store through a null pointer", function()
    assert.matches("CUDA_ERROR_ILLEGAL_ADDRESS (700)", fault(STORE, 0), 1, true)
  end)

  it("by a load from the host's memory", function()
    local host_address = tonumber(("%p"):format({}))
    assert.matches("CUDA_ERROR_ILLEGAL_ADDRESS (700)", fault(LOAD, host_address), 1, true)
  end)

  it("by a misaligned access", function()
    assert.matches("CUDA_ERROR_MISALIGNED_ADDRESS (716)", fault(LOAD, block.ptr + 2), 1, true)
  end)

  it("by a trap", function()
    assert.matches("CUDA_ERROR_LAUNCH_FAILED (719)", fault("trap;", 0), 1, true)
  end)

  it("by a failed assert, whose text and line are in the message", function()
    helpers.need_nvrtc(pending)
    local module = assert(sim:compile [[
      extern "C" __global__ void checked(int limit) {
        assert(threadIdx.x < limit);
      }]])
    assert(stream:launch(assert(module:kernel("checked", { "i32" })), { block = 8 }, 7))
    local message = support.fails("Poisoned", stream:synchronize())
    for _, part in ipairs {
      "ASSERT (710)", "'checked'", "thread (7,0,0)", "threadIdx.x < limit", "kernel.cu:2",
    } do
      assert.matches(part, message, 1, true)
    end
  end)

  it("so that loads, compiles and launches give the first cause, and handles close", function()
    local module = assert(sim:load_ptx(helpers.ADD))
    local cause, kernel = fault(STORE, 0)
    assert.equal(cause, support.fails("Poisoned", stream:launch(kernel, {}, block.ptr)))
    assert.equal(cause, support.fails("Poisoned", sim:load_ptx(helpers.ADD)))
    assert.equal(cause, support.fails("Poisoned", sim:compile("")))
    assert.equal(cause, support.fails("Poisoned", module:kernel("add", helpers.ADD_SIGNATURE)))
    assert.same({ true, true }, { kernel:close(), module:close() })
  end)

  it("even if the wait before its module's unload is the first to see the fault", function()
    local kernel = helpers.kernel(sim, faulty_ptx(STORE), "faulty", { "out" })
    assert(stream:launch(kernel, { grid = 4, block = 8 }, nil))
    kernel:close()
    assert_names_the_place(support.fails("Poisoned", stream:synchronize()))
  end)
end)

describe("a kernel that faults on cpu", function()
  it("poisons the device and leaves the process running", function()
    local run = support.lua(([[
      local device = assert(require("gpumem").device("cpu"))
      local kernel = assert(assert(device:load_ptx(%q)):kernel("faulty", { "u64" }))
      local stream = assert(device:stream())
      assert(stream:launch(kernel, { grid = 4, block = 8 }, tonumber(("%%p"):format({}))))
      print(stream:synchronize())
      print((device:health()))
    ]]):format(faulty_ptx(STORE)))
    assert.same({ 0, "" }, { run.status, run.stderr })
    assert.matches("^nil\tPoisoned: .*ILLEGAL_ADDRESS %(700%).*\npoisoned\n$", run.stdout)
    assert_names_the_place(run.stdout)
  end)
end)
