local gpumem = require "gpumem"
local scenario = require "gpumem.scenario"
local support = require "spec.support"

local function failure_of(body, options)
  local result = assert(scenario.run(body, options))
  assert.same({ false, 1, 1 }, { result.passed, result.runs, #result.failures })
  return result.failures[1]
end

describe("a scenario", function()
  local R = gpumem.resource

  it("fails with the message that it gives after nil or false, and passes on other results",
    function()
      assert.equal("OutOfBudget: 2 B asked, 1 B of 1 B left", failure_of(function(run)
        return R.budget(R.pool(run.device), 1):allocate(2)
      end).message)
      assert.equal("no good", failure_of(function() return false, "no good" end).message)
      assert.is_true(scenario.run(function() return true, "all good" end).passed)
      assert.matches("false", failure_of(function() return 1 + 1 == 3 end).message)
    end)

  it("is bad input only if it says so, whatever the words of an error", function()
    assert.equal("InvalidArgument: n is odd", support.fails("InvalidArgument",
      scenario.run(function(run) run:refuse("n is odd") end)))
    assert.equal("parameter 'n' is odd",
      failure_of(function() return nil, "parameter 'n' is odd" end).message)
  end)

  it("fails on blocks that are live at the end or were left to the collector", function()
    local kept, line
    local failure = failure_of(function(run)
      local memory <close> = R.pool(run.device)
      kept, line = memory:allocate("2KiB", nil, "kept"), debug.getinfo(1, "l").currentline
      for bytes = 10, 20, 10 do memory:allocate(bytes, nil, "dropped") end
    end)
    local at = "(allocated at spec/scenario/verdict_spec.lua:%d)"
    assert.equal("leak: 1 block tagged 'kept', 2 KiB, still live at the end " .. at:format(line)
      .. "\nleak: 2 blocks tagged 'dropped', 30 B, left to the garbage collector "
      .. at:format(line + 1) .. "; free a block on every path, early returns and errors too, as "
      .. "'local block <close> = ...' does", failure.message)
    assert(kept:free())
  end)

  it("does not count pending or quarantined bytes as leaks", function()
    assert.is_true(scenario.run(function(run)
      local guard = R.guard(run:watch(R.async(run.device)))
      assert(guard:allocate(100):free())
      assert.equal(100, guard:stats().pending_bytes)
    end).passed)
  end)

  it("counts storage as a leak if it is held, but not if it is only queued", function()
    local exec, kept
    local function queue(run)
      exec = assert(gpumem.executor(run.device, { resource = run:watch(R.pool(run.device)) }))
      return assert(exec:silu(assert(exec:upload { 1, 2, 3 })))
    end
    assert.same({}, scenario.run(function(run) queue(run) end).failures)
    exec:close()
    assert.matches("^leak: 1 block tagged 'silu', 12 B, still live[^\n]*$",
      failure_of(function(run) kept = queue(run) end).message)
    kept:close()
    exec:close()
  end)

  it("gives the reason when the resource to watch could not be made", function()
    assert.matches("verdict_spec.lua:%d+: [^\n]*cuMemPoolCreate", failure_of(function(run)
      run.device:inject { call = "cuMemPoolCreate" }
      run:watch(R.async(run.device))
    end).message)
  end)

  it("fails on a finding unless it expects it, and on one that it expects in vain", function()
    local function overrun(run)
      local block <close> = run:watch(R.guard(R.pool(run.device))):allocate(4, nil, "small")
      run.device:wrap(block.ptr + 4, 1):write("!")
    end
    local on_cpu = { device = "cpu" }
    finally(function() gpumem.device("cpu"):clear_findings() end)
    assert.matches("^OutOfBounds: .*'small'", failure_of(overrun, on_cpu).message)
    assert.is_true(scenario.run(function(run)
      run:expect("OutOfBounds")
      overrun(run)
    end, on_cpu).passed)
    assert.matches("expected a finding of kind Race",
      failure_of(function(run) run:expect("Race") end).message)
    assert.matches("no kind of finding", failure_of(function(run) run:expect("race") end).message)
  end)

  it("fails on a fault that it never saw, but may poison the device knowingly", function()
    local function fault(run)
      run.device:inject { call = "cuCtxSynchronize", error = "ILLEGAL_ADDRESS" }
    end
    assert.matches("^Poisoned: .*ILLEGAL_ADDRESS", failure_of(fault).message)
    assert.is_true(scenario.run(function(run)
      fault(run)
      assert(run.device:health() == "poisoned")
    end).passed)
  end)

  it("takes only the options that exist", function()
    support.raises("unknown option 'sed'", scenario.run, print, { sed = 1 })
    support.raises("'seed' must be an integer, not '1'", scenario.run, print, { seed = "1" })
    support.raises("'device' must be a string or device, not a sink", scenario.run, print,
      { device = gpumem.sink.null() })
  end)
end)
