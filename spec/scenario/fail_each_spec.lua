local helpers = require "spec.scenario.support"
local scenario = require "gpumem.scenario"
local support = require "spec.support"

local file = helpers.file

local function sweep(body, options)
  options = options or {}
  options.fail_each = true
  return assert(scenario.run(file(body), options))
end

local function faults_of(failures, call)
  local uses = {}
  for _, failure in ipairs(failures) do
    uses[#uses + 1] = tonumber(failure.fail:match("^" .. call .. ":(%d+)$"))
  end
  return uses
end

-- A scenario with `handler` as its answer to a failed second allocation.
local function two_blocks(handler)
  return ([[
    return function(run)
      local memory <close> = run:watch(R.direct(run.device))
      local first = assert(memory:allocate(100, nil, "first"))
      run:phase("second")
      local second <close>, why = memory:allocate(200, nil, "second")
      if not second then %s end
      first:close()
    end
  ]]):format(handler)
end

describe("failing each driver call", function()
  it("lets the scenario stop on the injected error", function()
    local result = sweep(two_blocks "first:close() error(why)")
    assert.same({ true, {}, {} }, { result.passed, result.failures, result.fail_each.other_errors })
    assert.is_true(result.fail_each.injected > 8)
    assert.same({ result.runs - 1, 0 }, { result.fail_each.injected, result.fail_each.unreached })
  end)

  it("finds a leak on an error path, and gives the command that repeats it", function()
    local result = sweep(two_blocks "error(why)")
    assert.same({ 2 }, faults_of(result.failures, "cuMemAlloc"))
    local failure = result.failures[#result.failures]
    assert.equal("second", failure.phase)
    assert.matches("^leak: 1 block tagged 'first', 100 B.*\nIt had stopped on: .*scenario.lua:7:",
      failure.message)
    assert.same({ failure }, helpers.rerun(failure.command).failures)
  end)

  for problem, handler in pairs {
    Crashed = "os.exit(1)",
    ["a later check"] = "first:close() run:phase 'check' error('a later check')",
    UninitializedRead = "first:read()",
  } do
    it("fails on " .. problem, function()
      local result = sweep(two_blocks(handler))
      assert.same({ 2 }, faults_of(result.failures, "cuMemAlloc"))
      assert.matches(problem, result.failures[1].message)
    end)
  end

  it("finds a stream or an event that the driver never got back", function()
    local body = [[
      return function(run)
        local stream <close> = assert(run.device:stream())
        local event <close> = assert(stream:record { timing = true })
        %s
      end
    ]]
    assert.same({}, sweep(body:format("")).failures)
    local lost = scenario.run(file(body:format [[
      run.device:inject { call = "cuStreamDestroy", times = 2 }
      run.device:inject { call = "cuEventDestroy", times = 2 }
    ]]), { fail = "cuCtxSynchronize:1" })
    assert.matches("leak: 1 event never given back to the driver\nleak: 1 stream never",
      lost.failures[1].message)
  end)

  it("excuses a function that stops as soon as it gets the failure, in any words", function()
    for _, stop in ipairs { "error('lost')", "return false", "return nil, why:sub(1, 20)" } do
      assert.same({}, sweep(two_blocks("first:close() run:log 'giving up' " .. stop)).failures)
    end
  end)

  it("fails on an error that comes after other calls, whatever its words", function()
    for _, words in ipairs { "lost", "cuMemAlloc failed: OutOfMemory" } do
      local result = sweep(two_blocks(("first:close() memory:stats() error(%q)"):format(words)))
      assert.same({ 2 }, faults_of(result.failures, "cuMemAlloc"))
      assert.matches(words, result.fail_each.other_errors[1].message, 1, true)
    end
  end)

  it("fails a check of the code that handled the failure", function()
    local result = sweep [[
      return function(run)
        local memory, count = R.direct(run.device), 0
        local function add()
          count = count + 1
          local block <close> = memory:allocate(4)
          return block and 1 or 0
        end
        assert(add() == count, "the count is off")
      end
    ]]
    assert.same({ 1 }, faults_of(result.failures, "cuMemAlloc"))
  end)

  it("fails a check that trips because a failed call's result was dropped", function()
    local result = sweep [[
      return function(run)
        local block <close> = assert(R.direct(run.device):allocate(4))
        assert(block:write "old!")
        block:write "new!"
        assert(assert(block:read()) == "new!", "checksum mismatch")
      end
    ]]
    assert.matches("checksum mismatch", result.failures[1].message)
  end)

  it("excuses a failure that was passed on as an argument", function()
    assert.same({}, sweep("return function(run) R.guard(R.async(run.device)) end").failures)
  end)

  it("takes the first and last 8 uses in each phase, and says what it skipped", function()
    local result = sweep [[
      return function(run)
        local stream, failed = run.device:stream(), false
        for _, phase in ipairs { { "a", 5 }, { "b", 3 }, { "a", 20 }, { "a", 2 } } do
          run:phase(phase[1])
          for _ = 1, stream and phase[2] or 0 do
            local _, why = stream:query()
            assert(not (why and why:find("cuStreamQuery") and run.device:info()), "reached")
          end
        end
      end
    ]]
    assert.same({ 1, 2, 3, 4, 5, 9, 10, 11, 23, 24, 25, 26, 27, 28, 29, 30, 6, 7, 8 },
      faults_of(result.failures, "cuStreamQuery"))
    assert.same({ seed = 0, phase = "a", call = "cuStreamQuery", uses = 27, skipped = 11 },
      result.fail_each.skipped[2])
  end)

  it("fails no call of a scenario that fails by itself", function()
    local result = sweep "return function(run) run.device:synchronize() error('always') end"
    assert.same({ 1, 1, 0 }, { result.runs, #result.failures, result.fail_each.injected })
  end)

  it("works on a function too", function()
    local failed = 0
    assert.is_true(scenario.run(function(run)
      failed = failed + (run.device:synchronize() and 0 or 1)
    end, { fail_each = true }).passed)
    assert.equal(2, failed)
  end)

  it("does not pass a run that never comes to the one call to fail", function()
    local result = scenario.run(file "return function() end", { fail = "cuMemMap:1" })
    assert.equal("the run never came to cuMemMap:1", result.failures[1].message)
  end)

  it("refuses what cannot be done", function()
    for text, options in pairs {
      ["use the device 'sim'"] = { fail_each = true, device = "cpu" },
      ["one driver call or each"] = { fail_each = true, fail = "cuMemMap:1" },
      ["as CALL:N"] = { fail = "cuMemMap:0" },
      ["no driver call named 'cuNothing'"] = { fail = "cuNothing:1" },
      ["one seed or a count"] = { seed = 1, seeds = 2 },
      ["at least 1, not 0"] = { seeds = 0 },
      ["more than 0 seconds"] = { timeout = 0 },
    } do
      assert.matches(text, support.fails("InvalidArgument", scenario.run("churn", options)))
    end
  end)
end)
