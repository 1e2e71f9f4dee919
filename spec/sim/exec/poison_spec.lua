local gpumem = require "gpumem"
local helpers = require "spec.exec.helpers"
local support = require "spec.support"

local R = gpumem.resource
local fails, words, blank = helpers.fails, helpers.words, helpers.blank

local function poison(sim)
  local exec <close> = assert(gpumem.executor(sim))
  assert(exec:fault "illegal_address")
end

describe("the pools of a device", function()
  it("have no sentinel until the first executor", function()
    assert.same({ sentinel = false, contexts = 0, streams = 0 }, gpumem.simulator():pools())
  end)

  it("let 1,000 executors in a row create no more than the first did", function()
    local sim <close> = assert(gpumem.simulator())
    local shift = helpers.shifter(sim)
    local function use_one()
      local exec <close> = assert(gpumem.executor(sim))
      local y <close> = blank(exec, 1)
      assert(shift(exec, nil, y, exec.stream.id) and y:read())
    end
    use_one()
    local calls = support.calls_during(sim, function()
      for _ = 2, 1000 do
        use_one()
      end
    end)
    assert.same({}, { calls.cuDevicePrimaryCtxRetain, calls.cuStreamCreate, calls.cuEventCreate })
    assert.same({ sentinel = "healthy", contexts = 1, streams = 1 }, sim:pools())
  end)

  it("take nothing back from a poisoned executor", function()
    local sim <close> = assert(gpumem.simulator())
    poison(sim)
    assert.same({ sentinel = "poisoned", contexts = 0, streams = 0 }, sim:pools())
  end)
end)

describe("after a sticky fault", function()
  for kind, code in pairs { illegal_address = 700, misaligned = 716, trap = 719 } do
    it(("of kind %s, the error is %d and names the kernel"):format(kind, code), function()
      local exec <close> = assert(gpumem.executor(gpumem.simulator()))
      assert.is_true(exec:fault(kind))
      local message = support.fails("Poisoned", exec:synchronize())
      assert.matches(("(%d)"):format(code), message, 1, true)
      assert.matches("could be to blame: 'fault_" .. kind .. "' on stream %d+$", message)
    end)
  end

  it("the kernels that may not have finished are blamed, and no others", function()
    for _, waits in ipairs { true, false } do
      local sim <close> = assert(gpumem.simulator())
      local exec <close> = assert(gpumem.executor(sim))
      local y = blank(exec, 1)
      assert(helpers.shifter(sim)(exec, nil, y, 1))
      assert(not waits or y:read())
      assert(exec:fault "trap")
      assert.equal(not waits, select(2, sim:health()):find("'shift'") ~= nil)
    end
  end)

  it("unfinished outputs have failed, and every call gives the first cause", function()
    local sim <close> = assert(gpumem.simulator())
    local exec, shift = assert(gpumem.executor(sim)), helpers.shifter(sim)
    local input, blank_one = words(exec, { 1 }), blank(exec, 1)
    local finished, submitted, recorded, captured =
      blank(exec, 1), blank(exec, 1), blank(exec, 1), blank(exec, 1)
    assert(shift(exec, input, finished, 1) and exec:synchronize() and exec:fault "illegal_address")
    assert(shift(exec, input, submitted, 1))
    local event = assert(exec:flush())
    local plan = assert(exec:capture(function() assert(shift(exec, input, captured, 1)) end))
    assert(shift(exec, input, recorded, 1))

    local cause = support.fails("Poisoned", submitted:wait_ready())
    for _, storage in ipairs { submitted, recorded, captured } do
      assert.equal("failed", storage:state())
      fails("FailedPrecondition", cause, storage:ensure_ready())
    end
    assert.same({ "ready", "ready", "uninitialized" },
      { input:state(), finished:state(), blank_one:state() })
    for _, call in ipairs {
      { exec.upload, exec, { 1 } }, { exec.storage, exec, 1 }, { shift, exec, input, finished, 1 },
      { exec.flush, exec }, { exec.synchronize, exec }, { exec.capture, exec, print },
      { exec.fault, exec, "trap" }, { plan.submit, plan }, { event.query, event },
      { input.read, input }, { input.fill, input, 0 }, { submitted.write, submitted, { 1 } },
      { input.reuse, input }, { input.block, input }, { sim.stream, sim },
    } do
      assert.equal(cause, support.fails("Poisoned", call[1](table.unpack(call, 2))))
    end
    assert(plan:close() and exec:close() and input:close())
    assert.same({}, sim:findings())
  end)

  it("a new executor says what to do if the driver does not recover, each time", function()
    local sim <close> = assert(gpumem.simulator())
    local old = assert(sim:stream())
    poison(sim)
    for _ = 1, 2 do
      local message = support.fails("Poisoned", gpumem.executor(sim))
      assert.matches("restart the process or use a gpumem.worker.*ILLEGAL_ADDRESS", message)
      assert.same({ sentinel = false, contexts = 0, streams = 0 }, sim:pools())
    end
    assert.equal("poisoned", sim:health())
    support.fails("Poisoned", old:synchronize())
    assert(old:close())
    assert.same({}, sim:findings())
  end)

  it("a fresh context is not trusted until it has done real work", function()
    local sim <close> = assert(gpumem.simulator { recoverable = true })
    poison(sim)
    sim:inject { call = "cuLaunchKernel", error = "ILLEGAL_ADDRESS" }
    fails("Poisoned", "did not work (cuLaunchKernel gave", gpumem.executor(sim))
    assert.equal("poisoned", sim:health())
    assert(gpumem.executor(sim)):close()
    assert.equal("healthy", sim:health())
  end)

  it("a recovered device works, and old handles stay dead", function()
    local sim <close> = assert(gpumem.simulator { recoverable = true })
    for _ = 1, 3 do
      local old, old_shift = assert(gpumem.executor(sim)), helpers.shifter(sim)
      local x, stream, memory = words(old, { 1 }), assert(sim:stream()), R.direct(sim)
      local block, event = assert(memory:allocate(4)), assert(stream:record())
      assert(old:fault "trap")

      local exec <close> = assert(gpumem.executor(sim))
      local y = blank(exec, 1)
      assert(helpers.shifter(sim)(exec, words(exec, { 1 }), y, 1))
      assert.same({ { 2 }, "healthy", true }, { y:read(), sim:health(), exec.device == sim })
      local reached = support.calls_during(sim, function()
        for _, call in ipairs {
          { x.read, x }, { old.flush, old }, { stream.synchronize, stream }, { block.read, block },
          { memory.allocate, memory, 4 }, { exec.resource.allocate, exec.resource, 4, stream },
          { exec.stream.wait, exec.stream, event }, { exec.stream.fill, exec.stream, block, 0 },
          { exec.adopt, exec, block }, { old_shift, exec, y, y, 1 },
        } do
          fails("Poisoned", "fault_trap", call[1](table.unpack(call, 2)))
        end
        for _, handle in ipairs { old, x, stream, event, block, memory } do
          handle:close()
        end
      end)
      assert.same({}, { reached.cuStreamDestroy, reached.cuEventDestroy, reached.cuMemFree })
      assert(exec:close())
      assert.same({ sentinel = "healthy", contexts = 1, streams = 1 }, sim:pools())
    end
    assert.same({}, sim:findings())
  end)

  for name, make in pairs { pool = R.pool, async = R.async, direct = R.direct } do
    it("recovery gets back the memory of a dead " .. name .. ", closed before or after", function()
      local sim <close> = assert(gpumem.simulator { recoverable = true, memory = "64MiB" })
      local memories = { make(sim), make(sim) }
      local blocks = { memories[1]:allocate("20MiB"), (memories[2]:allocate("20MiB")) }
      local stream = assert(sim:stream())
      assert(stream:use({ write = name ~= "direct" and blocks or nil }, function() end))
      assert(stream:fill(blocks[2], 0) and sim:findings())
      poison(sim)
      blocks[1]:close()
      memories[1]:close()
      fails("Poisoned", "make a new one", gpumem.executor(sim, { resource = memories[2] }))
      blocks[2]:close()
      memories[2]:close()
      assert.same({ 64 << 20, {} }, { sim:info().free_bytes, sim:findings() })
    end)
  end

  it("threads that race to recover all end on one working device", function()
    local sim <close> = assert(gpumem.simulator { recoverable = true })
    local stream = assert(sim:stream())
    poison(sim)
    local threads = {}
    for i = 1, 4 do
      threads[i] = assert(gpumem.thread(function(device, dead, value)
        local exec <close> = assert(require("gpumem").executor(device))
        return exec:upload { value }:read()[1], select(3, dead:synchronize())
      end, sim, stream, i))
    end
    for i, thread in ipairs(threads) do
      assert.same({ true, i, "Poisoned" }, { thread:join() })
    end
    assert.same({}, sim:findings())
  end)
end)
