-- Bugs that a scenario does not notice itself. Each case is the body of one, run as a file.

local helpers = require "spec.scenario.support"
local scenario = require "gpumem.scenario"

local PRELUDE = [[
local gpumem = require "gpumem"
local function race(device)
  local a, b = device:stream(), device:stream()
  local block <close> = R.pool(device):allocate(64, a)
  assert(a:fill(block, 1) and b:fill(block, 2) and device:synchronize())
end
local function trap(device)
  return device:load_ptx(".version 7.0 .target sm_75 .address_size 64 .entry k() { trap; }")
    :kernel("k", {})
end
]]

local function run(body, options)
  local source = ("%sreturn function(run) local pool = R.pool(run.device)\n%s end"):format(
    PRELUDE, body)
  return assert(scenario.run(helpers.file(source), options))
end

local function fails(name, pattern, body, options)
  it("fails on " .. name, function()
    local result = run(body, options)
    assert.is_false(result.passed)
    assert.matches(pattern, result.failures[1].message)
  end)
end

local function passes(name, body)
  it("passes with " .. name, function()
    assert.same({}, run(body).failures)
  end)
end

describe("a run", function()
  for _, device in ipairs { "sim", "cpu" } do
    fails("a fault that only an executor's <close> met, on " .. device, "never saw this fault",
      "local exec <close> = gpumem.executor(run.device) assert(exec:launch(trap(run.device), {}))",
      { device = device })
  end
  for _, memory in ipairs { "R.direct(run.device)", "R.guard(pool)" } do
    fails("a fault that only the <close> of a block of " .. memory .. " met", "never saw", ([[
      local stream = run.device:stream()
      local block <close> = %s:allocate(8, stream)
      assert(stream:launch(trap(run.device), {}))]]):format(memory))
  end
  fails("a fault whose result was dropped", "never saw",
    "run.device:stream():launch(trap(run.device), {}) run.device:synchronize()")
  for name, drop in pairs {
    ["a tail call"] = "local function finish() return run.device:synchronize() end finish()",
    ["a variadic tail call"] = "local function f(...) return run.device:synchronize() end f(1, 2)",
    pcall = "pcall(run.device.synchronize, run.device)",
  } do
    fails("a fault whose result was dropped behind " .. name, "never saw",
      "run.device:stream():launch(trap(run.device), {}) " .. drop)
  end
  passes("a fault that it took from a variadic tail call", [[
    local function finish(...) return run.device:synchronize() end
    assert(run.device:stream():launch(trap(run.device), {}))
    local done = finish(1, 2)]])
  fails("a fault besides the overrun that it expects", "never saw", [[
    run:expect "OutOfBounds"
    local block <close>, exec = pool:allocate(1), gpumem.executor(run.device)
    assert(not block:write "too long" and exec:fault())]])
  passes("a fault that it looked at", [[
    assert(run.device:stream():launch(trap(run.device), {}))
    assert(not run.device:synchronize())]])

  for _, device in ipairs { "gpumem.device()", "gpumem.device 'sim'", "gpumem.simulator()" } do
    fails("a race on " .. device, "^Race", ("race(%s)"):format(device))
  end
  fails("a race on a simulator that is long gone", "^Race",
    "race(gpumem.simulator()) for _ = 1, 50 do gpumem.simulator():stream() collectgarbage() end")
  fails("a race in a thread", "^Race", [[
    assert(gpumem.thread(function(code)
      _G.R = require("gpumem").resource
      load(code)(require("gpumem").simulator())
    end, string.dump(load "local d = ... local a, b = d:stream(), d:stream() \z
      local x <close> = R.pool(d):allocate(8, a) a:fill(x, 1) b:fill(x, 2) \z
      d:synchronize()")):join())]])
  fails("a finding in a worker", "^UninitializedRead: in a worker", [[
    assert(gpumem.worker():call(function()
      local module = require "gpumem"
      module.resource.pool(module.simulator()):allocate(4):read()
    end))]])
  passes("a simulator for a worker's default device", [[
    local _, backend = gpumem.worker():call(function()
      return require("gpumem").device():info().backend
    end)
    assert(backend == "sim")]])
  fails("a race that it cleared", "^Race", "race(run.device) run.device:clear_findings()")
  fails("a race after more expected findings than a list keeps", "^Race", [[
    run:expect "UninitializedRead"
    for _ = 1, 1200 do local block <close> = pool:allocate(16) block:read() end
    race(run.device)]])
  passes("gpumem.device() for its own device", "assert(gpumem.device() == run.device)")

  fails("a leak from a resource that it did not watch", "still live .*scenario.lua:13%)",
    "KEPT = pool:allocate(1)")
  fails("storage kept in an executor's default pool", "^leak: 1 block tagged 'storage'",
    "KEPT = gpumem.executor(run.device):storage(8)")
  fails("a late write that a guard still holds in quarantine", "^UseAfterFree", [[
    KEPT = R.guard(pool)
    local block = KEPT:allocate(4)
    assert(block:free() and run.device:wrap(block.ptr, 4):write "late")]], { device = "cpu" })

  fails("a double free", "^UseAfterFree.*scenario.lua:13",
    "local b = pool:allocate(4) b:free() b:free()")
  fails("a use after free", "^UseAfterFree", "local b = pool:allocate(4) b:free() b:write 'late'")
  fails("an overrun", "^OutOfBounds", "local b <close> = pool:allocate(4) b:write 'too long'")
  passes("an overrun that it expects",
    "run:expect 'OutOfBounds' local b <close> = pool:allocate(4) b:write 'too long'")
  fails("a misuse whose result was dropped", "scenario.lua:13: .*dropped: StreamMisuse",
    "local b <close> = pool:allocate(4) gpumem.simulator():stream():fill(b, 0)")
  passes("a misuse whose result it looked at",
    "local b <close> = pool:allocate(4) assert(not gpumem.simulator():stream():fill(b, 0))")
  fails("a misuse that stream:use passed on, and it dropped", "dropped: StreamMisuse", [[
    local b <close>, other = pool:allocate(4), gpumem.simulator():stream()
    run.device:stream():use({ write = { b } }, function() return other:fill(b, 1) end)]])
  fails("a Lua module's failure that it dropped", "dropped: ", [[
    local exec <close> = gpumem.executor(run.device)
    require("gpumem.prune").layer(exec, exec:upload { 1, 2 }, { method = "wanda" })]])
  for _, sink in ipairs { "callback(error)", "jsonl '/dev/full'" } do
    local log = ("local logged = R.logging(pool, gpumem.sink.%s) logged:allocate(4):free()")
      :format(sink)
    fails("records that " .. sink .. " lost", "lost .*never asked", log)
    passes("records that " .. sink .. " lost, if it asked", log .. " logged:dropped_records()")
  end
  passes("a misuse that it took from a recursive tail call", [[
    local function walk(tree)
      if type(tree) ~= "table" then return pool:allocate(1, tree) end
      local allocate = pool.allocate
      for _, branch in ipairs(tree) do local block, why = walk(branch) run:log(block, why) end
    end
    walk { gpumem.simulator():stream() }]])
  passes("a refusal that it ignores", "R.budget(pool, 1):allocate(2)")

  fails("an error in a thread that nobody joined", "nobody joined .*boom",
    "gpumem.thread(function() error 'boom' end)")
  passes("an error in a thread that it looked at",
    "assert(not gpumem.thread(function() error 'boom' end):join())")
  passes("a thread that it stopped", "gpumem.thread(function() while true do end end):close()")
end)
