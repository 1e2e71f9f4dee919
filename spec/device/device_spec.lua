local gpumem = require "gpumem"
local support = require "spec.support"

local R, fails, raises = gpumem.resource, support.fails, support.raises

describe("devices", function()
  it("are one a name, while each simulator is its own", function()
    assert.is_true(gpumem.device("cpu") == gpumem.device("cpu"))
    assert.is_false(gpumem.device("cpu") == gpumem.device("sim"))
    assert.is_false(gpumem.simulator() == gpumem.simulator())
  end)

  it("describe themselves", function()
    local sim = gpumem.simulator { memory = "1GiB" }
    local _ <close> = assert(R.direct(sim):allocate("256MiB"))
    assert.same({ backend = "sim", name = "Simulated GPU", ordinal = 0, total_bytes = 1 << 30,
      free_bytes = 768 << 20 }, sim:info())
    assert.equal("gpumem.device: sim:0, Simulated GPU, 1 GiB", tostring(sim))
    assert.equal(80 << 30, gpumem.simulator():info().total_bytes)
    local all = gpumem.devices()
    assert.same({ "cpu", "sim" }, { all[#all - 1].backend, all[#all].backend })
  end)

  it("are all listed even if one is poisoned", function()
    assert.matches("^cpu\tPoisoned: ", support.lua([[
      local gpumem = require "gpumem"
      gpumem.device("sim"):inject { error = "ASSERT" }
      local all = gpumem.devices()
      print(all[#all - 1].backend, all[#all].error)
    ]]).stdout)
  end)

  it("refuse a name or an option that they do not know", function()
    for _, name in ipairs { "gpu", "", "cuda:", "cuda:-1", "cuda:1x", "CPU" } do
      assert.matches("use cuda, cuda:N, cpu or sim", fails("InvalidArgument", gpumem.device(name)))
    end
    raises("unknown option 'size'", gpumem.simulator, { size = 1 })
    raises("seed must be a whole number", gpumem.simulator, { seed = 0.5 })
    raises("strict must be true or false", gpumem.simulator, { strict = 1 })
    fails("InvalidArgument", gpumem.simulator { memory = 0 })
    fails("InvalidArgument", gpumem.simulator { memory = math.maxinteger })
  end)

  it("leave their children working when their handle is closed", function()
    local sim = gpumem.simulator()
    local stream, pool = sim:stream(), R.pool(sim)
    assert(sim:close() and sim:close())
    raises("closed gpumem.device", sim.info, sim)
    local block <close> = assert(pool:allocate(3, stream))
    assert(stream:fill(block, 65))
    assert.equal("AAA", block:read())
  end)
end)

describe("a simulator", function()
  it("fills new memory with junk that its seed decides", function()
    local function junk(seed)
      return R.direct(gpumem.simulator { seed = seed }):allocate(64):read()
    end
    assert.equal(junk(1), junk(1))
    assert.not_equal(junk(1), junk(2))
    assert.not_equal(("\0"):rep(64), junk(0))
  end)

  it("costs host memory only for what is touched", function()
    if support.sanitized then
      support.skip(pending, "sanitizer", "a sanitizer's own memory hides the figure")
    end
    local run = support.lua [[
      local gpumem = require "gpumem"
      local sim = gpumem.simulator()
      local stream, pool = sim:stream(), gpumem.resource.pool(sim)
      local a, b = assert(pool:allocate("40GiB", stream)), assert(pool:allocate("40GiB", stream))
      assert(stream:fill(a, 7))
      for gib = 0, 39 do assert(a:write("mark", (gib << 30) + 4095)) end
      assert(stream:copy(b, a))
      assert(b:read(6, (39 << 30) + 4094) == "\7mark\7")
      print(io.open("/proc/self/status"):read("a"):match("VmHWM:%s*(%d+)"))
    ]]
    assert.equal("", run.stderr)
    assert.is_true(tonumber(run.stdout) < 32 * 1024)
  end)

  it("fails the calls that it is told to, and counts all", function()
    local sim = gpumem.simulator()
    local direct = R.direct(sim)
    assert.is_true(sim:inject { call = "cuMemAlloc_v2", after = 1, times = 2 })
    local kinds = {}
    for i = 1, 4 do
      local block <close>, _, kind = direct:try_allocate(1)
      kinds[i] = block and "Ok" or kind
    end
    assert.same({ "Ok", "OutOfMemory", "OutOfMemory", "Ok" }, kinds)
    assert.same({ 4, 2 }, { sim:calls().cuMemAlloc, sim:calls().cuMemFree })
    assert.equal("healthy", sim:health())

    assert(sim:inject { error = "CUDA_ERROR_UNKNOWN" })
    fails("Driver", sim:stream())
    raises("no driver call named 'malloc'", sim.inject, sim, { call = "malloc" })
    raises("no driver error is named 'OOPS'", sim.inject, sim, { error = "OOPS" })
    fails("Unsupported", gpumem.device("cpu"):inject {})
    fails("Unsupported", gpumem.device("cpu"):calls())
  end)

  it("stays poisoned after a sticky error, and can still be closed", function()
    local sim = gpumem.simulator()
    local pool, stream = R.pool(sim), sim:stream()
    local block = assert(pool:allocate(1))
    assert(sim:inject { call = "cuStreamSynchronize", error = "ILLEGAL_ADDRESS" })
    local first = fails("Poisoned", stream:synchronize())
    assert.equal(first, fails("Poisoned", pool:allocate(1)))
    assert.equal(first, fails("Poisoned", sim:stream()))
    assert.same({ "poisoned", first:sub(#"Poisoned: " + 1), "cuStreamSynchronize" },
      { sim:health() })
    assert(block:close() and pool:close() and stream:close() and sim:close())
  end)
end)
