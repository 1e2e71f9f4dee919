local gpumem = require "gpumem"
local helpers = require "spec.scenario.support"
local scenario = require "gpumem.scenario"
local support = require "spec.support"

local decode = require("dkjson").decode
local file = helpers.file

local function failure_of(body, options)
  local result = assert(scenario.run(body, options))
  assert.same({ false, 1, 1 }, { result.passed, result.runs, #result.failures })
  return result.failures[1]
end

describe("gpumem run", function()
  it("shows phases and log lines, and passes", function()
    local run = support.cli("run", file [[
      return function(run)
        run:phase("warm up")
        local block <close> = assert(run:watch(R.pool(run.device)):allocate("1MiB"))
        run:log("got", block.bytes, run.device:info().backend, run.seed)
      end
    ]], "--seed", "7")
    assert.equal(0, run.status)
    assert.matches("^== warm up\ngot 1048576 sim 7\nPASSED ", run.stdout)
  end)

  it("prints one JSON object, whatever the scenario prints", function()
    local run = support.cli("run", "--json", "--device", "cpu", file [[
      print("loading")
      return function(run)
        io.stdout:write("noise")
        run:log(run.device:info().backend)
      end
    ]])
    assert.same({ passed = true, runs = 1, failures = {} }, decode(run.stdout))
    assert.matches("^{.*}\n$", run.stdout)
    assert.equal("loading\nnoisecpu\n", run.stderr)
  end)

  it("fails on an error, with the phase and a command that repeats it exactly", function()
    local path = file [[
      return {
        params = { name = "x" },
        run = function(run)
          run:phase("dice")
          error(run.params.name .. " rolled " .. math.random(1 << 40))
        end,
      }
    ]]
    local first = support.cli("run", path, "--seed", "-3", "--set", "name=it's = me", "--json")
    local failure = decode(first.stdout).failures[1]
    assert.same({ 1, -3, "dice" }, { first.status, failure.seed, failure.phase })
    assert.matches("a scenario.lua:6: it's = me rolled %d+\nstack traceback:", failure.message)
    assert.not_matches("gpumem/cli", failure.message)
    assert.same(decode(first.stdout), helpers.rerun(failure.command))
  end)

  it("converts --set to the type of each default", function()
    local run = support.cli("run", file [[
      return {
        params = { n = 1, x = 0.5, on = false, word = "a", kept = 4 },
        run = function(run)
          local p = run.params
          run:log(p.n, p.x, p.on, type(p.word), p.kept)
        end,
      }
    ]], "--set", "n=1e3", "--set", "x=2", "--set", "on=true", "--set", "word=12")
    assert.matches("^1000 2.0 true string 4\n", run.stdout)
  end)

  it("exits with 2 and says what to change on bad usage or input", function()
    local good = file "return { params = { n = 1 }, run = function() end }"
    for _, case in ipairs {
      { "cannot open", support.temp_path("missing.lua") },
      { "a scenario.lua:2:", file "return function(" },
      { "gives nothing", file "" },
      { "gives a number", file "return 5" },
      { "unknown field 'parms'", file "return { run = print, parms = {} }" },
      { "no parameter 'm'; it has n", good, "--set", "m=1" },
      { "'n' must be a whole number, not '1.5'", good, "--set", "n=1.5" },
      { "parameter 'resource' cannot be 'x'", "churn", "--set", "resource=x" },
      { "KEY=VALUE", good, "--set", "n" },
      { "--seed must be a whole number", good, "--seed", "x" },
      { "no device is named 'tpu'", good, "--device", "tpu" },
      { "unknown option '--sed'", good, "--sed", "1" },
      { "missing argument" },
    } do
      local run = support.cli("run", table.unpack(case, 2))
      assert.same({ 2, "" }, { run.status, run.stdout })
      assert.matches(case[1], run.stderr, 1, true)
    end
    assert.matches("missing argument", decode(support.cli("run", "--json").stdout).error)
  end)
end)

describe("a scenario", function()
  local R = gpumem.resource

  it("fails on blocks that are live at the end or were left to the collector", function()
    local kept
    local failure = failure_of(function(run)
      local memory <close> = run:watch(R.pool(run.device))
      kept = memory:allocate("2KiB", nil, "kept")
      memory:allocate(10, nil, "dropped")
      memory:allocate(20, nil, "dropped")
    end)
    assert.equal("leak: 1 block tagged 'kept', 2 KiB, still live at the end\n"
      .. "leak: 2 blocks tagged 'dropped', 30 B, left to the garbage collector; free a block on "
      .. "every path, early returns and errors too, as 'local block <close> = ...' does",
      failure.message)
    assert(kept:free())
  end)

  it("fails on a leak that went round the watched handle", function()
    assert.matches("leak: 1 left to the garbage collector", failure_of(function(run)
      local pool = R.pool(run.device)
      run:watch(pool)
      pool:allocate(1)
    end).message)
  end)

  it("does not count pending or quarantined bytes as leaks", function()
    local guard
    assert.is_true(scenario.run(function(run)
      guard = R.guard(run:watch(R.async(run.device)))
      assert(guard:allocate(100):free())
    end).passed)
    assert.equal(100, guard:stats().pending_bytes)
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
    assert.matches("run_spec.lua:%d+: [^\n]*cuMemPoolCreate", failure_of(function(run)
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
