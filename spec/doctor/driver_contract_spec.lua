-- What cuda.h allows a driver to do, and what NVIDIA's compiler refuses.

local doctor = require "spec.doctor.support"
local gpumem = require "gpumem"
local helpers = require "spec.kernel.helpers"
local support = require "spec.support"

local fails = helpers.fails

describe("gpumem", function()
  it("does not count on the default alignment of an address reservation", function()
    local run = support.lua([[
      local gpumem = require "gpumem"
      local device = assert(gpumem.device "cuda")
      print(assert(gpumem.resource.pool(device):allocate(1, device:stream())).ptr % (2 << 20))
    ]], doctor.contrary "unaligned_reservations")
    assert.same({ "0\n", "" }, { run.stdout, run.stderr })
  end)

  it("gives the driver no handle of a context that someone reset, and recovers", function()
    local sim <close> = assert(gpumem.simulator())
    local exec = assert(gpumem.executor(sim))
    local x = assert(exec:upload({ 1 }, { shape = { 1 } }))
    assert(sim:inject { error = "CONTEXT_IS_DESTROYED", call = "cuStreamSynchronize" })
    fails("Poisoned", "has reset the device", exec:synchronize())
    assert.same({}, support.calls_during(sim, function()
      support.fails("Poisoned", sim:stream())
      x:close()
      exec:close()
    end))
    local successor <close> = assert(gpumem.executor(sim))
    assert.same({ 2 }, successor:upload({ 2 }, { shape = { 1 } }):read())
    assert.same({}, sim:findings())
  end)

  for _, quirks in ipairs { "curable", "curable no_current" } do
    it("gets all its memory back from a driver whose poison is " .. quirks, function()
      local run = support.lua([[
        local gpumem = require "gpumem"
        local device = assert(gpumem.device "cuda")
        local before, stream = device:info().free_bytes, assert(device:stream())
        local held = {}
        for _, kind in ipairs { "async", "pool", "direct" } do
          local memory = assert(gpumem.resource[kind](device))
          table.insert(held, assert(memory:allocate("20MiB", stream)))
          table.insert(held, memory)
        end
        print(select(3, stream:delay(1)), select(3, stream:synchronize()))
        for _, handle in ipairs(held) do
          handle:close()
        end
        assert(gpumem.executor(device))
        print(device:health(), before - device:info().free_bytes)
      ]], doctor.contrary(quirks))
      assert.same({ "Poisoned\tPoisoned\nhealthy\t0\n", "" }, { run.stdout, run.stderr })
    end)
  end

  it("does not repeat a release that reported a fault", function()
    local sim <close> = assert(gpumem.simulator())
    local module, memory = assert(sim:load_ptx(helpers.ADD)), assert(gpumem.resource.async(sim))
    assert(sim:inject { error = "ILLEGAL_ADDRESS", call = "cuModuleUnload" })
    module:close()
    memory:close()
    assert.same({ 1, 1 }, { sim:calls().cuModuleUnload, sim:calls().cuMemPoolDestroy })
  end)

  it("loads the PTX, whichever code refuses the CUBIN", function()
    helpers.need_nvrtc(pending)
    for _, code in ipairs { "INVALID_IMAGE", "INVALID_SOURCE" } do
      local sim <close> = assert(gpumem.simulator())
      assert(sim:inject { error = code, call = "cuModuleLoadDataEx" })
      assert(assert(sim:compile 'extern "C" __global__ void idle() {}'):kernel("idle", {}))
      assert.equal(2, sim:calls().cuModuleLoadDataEx)
    end
  end)

  it("blames the code for a missing symbol, and the machine for a missing compiler", function()
    for code, outcome in pairs {
      SHARED_OBJECT_SYMBOL_NOT_FOUND = { "Compile", "the driver refused the code" },
      JIT_COMPILER_NOT_FOUND = { "Driver", "libnvidia-ptxjitcompiler" },
      JIT_COMPILATION_DISABLED = { "Driver", "CUDA_DISABLE_PTX_JIT" },
    } do
      local sim <close> = assert(gpumem.simulator())
      assert(sim:inject { error = code, call = "cuModuleLoadDataEx" })
      fails(outcome[1], outcome[2], sim:load_ptx(helpers.ADD))
    end
  end)

  it("says what to do when the driver does not start", function()
    for code, advice in pairs { [2] = "ulimit -v", [802] = "fabricmanager", [804] = "compat",
      [805] = "MPS_CONNECTION_FAILED", [999] = "nvidia_uvm" } do
      local run = support.lua([[print(select(2, require("gpumem").device "cuda"))]],
        doctor.failing(code))
      assert.matches(advice, run.stdout, 1, true)
    end
  end)
end)

describe("the software driver", function()
  local function load(version, parameter_bytes)
    return gpumem.simulator():load_ptx((".version %s\n.target sm_75\n.address_size 64\n"
      .. ".visible .entry k(.param .b8 bytes[%d]) { ret; }"):format(version, parameter_bytes))
  end

  it("refuses PTX from a later major release of CUDA", function()
    assert(load("9.3", 1))
    fails("Compile", "from a newer CUDA than the driver's", load("10.0", 1))
  end)

  it("allows large parameters only from PTX 8.1 on, as ptxas does", function()
    assert(load("8.0", 4352))
    fails("Compile", "4353 bytes of parameters", load("8.0", 4353))
    assert(load("8.1", 4353))
  end)
end)
