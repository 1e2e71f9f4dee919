require "gpumem.busted"
local gpumem = require "gpumem"
local support = require "spec.support"

local R = gpumem.resource

local function message_of(assertion)
  local passed, failure = pcall(assertion)
  assert.is_false(passed)
  return type(failure) == "table" and failure.message or failure
end

describe("gpumem.busted:", function()
  local sim, pool

  before_each(function()
    sim = gpumem.simulator()
    pool = R.pool(sim)
  end)

  describe("assert.no_leaks", function()
    it("passes over freed blocks, pending or not", function()
      for _, memory in ipairs { pool, R.async(sim), R.guard(pool) } do
        assert(memory:allocate(100)):free()
        assert.no_leaks(memory)
      end
      assert.matches("Expected a leak", message_of(function() assert.is_not.no_leaks(pool) end))
    end)

    it("names live blocks and dropped ones by tag, at the caller's line", function()
      collectgarbage("stop")
      finally(function() collectgarbage("restart") end)
      local kept <close> = pool:allocate("1KiB", nil, "100% kept")
      pool:allocate(10, nil, "dropped")
      local message = message_of(function() assert.no_leaks(pool) end)
      assert.matches("busted_spec.lua:%d+: leak: 1 block tagged '100%% kept', 1 KiB, still live\n"
        .. "leak: 1 block tagged 'dropped', 10 B, left to the garbage collector", message)
      assert.equal("live", kept.state)
    end)

    it("counts a block that was collected earlier", function()
      pool:allocate(10)
      collectgarbage()
      assert.matches("leak: 1 block left to the garbage collector",
        message_of(function() assert.no_leaks(pool) end))
    end)
  end)

  it("assert.no_findings shows the first findings and counts the rest", function()
    assert.no_findings(sim)
    for _ = 1, 12 do
      local block <close> = pool:allocate(8, nil, "blank")
      block:read()
    end
    assert.is_not.no_findings(sim)
    assert.matches("UninitializedRead: .* 'blank' .*\nand 2 more findings$",
      message_of(function() assert.no_findings(sim) end))
  end)

  it("assert.no_findings fails on a fault that the spec has not seen", function()
    local exec <close> = gpumem.executor(sim)
    assert(exec:fault "trap")
    assert.matches("Poisoned", message_of(function() assert.no_findings(sim) end))
    assert.equal("poisoned", (sim:health()))
    assert.no_findings(sim)
  end)

  describe("assert.fails_with", function()
    it("gives the message of a failure of that kind", function()
      assert.equal("Driver: cannot allocate 0 bytes", assert.fails_with("Driver", pool:allocate(0)))
      assert.is_not.fails_with("OutOfMemory", pool:allocate(0))
    end)

    it("says what happened instead", function()
      assert.matches("Expected Io, but the call failed with Driver: cannot allocate 0 bytes",
        message_of(function() assert.fails_with("Io", pool:allocate(0)) end))
      assert.matches("Expected Io, but the call gave true",
        message_of(function() assert.fails_with("Io", pool:trim()) end))
      assert.matches("must be the last argument",
        message_of(function() assert.fails_with("Driver", pool:allocate(0), "a note") end))
    end)
  end)

  it("assert.matches_golden shows the first difference, and fails without a baseline", function()
    local sink = gpumem.sink.memory()
    assert(R.logging(pool, sink):allocate(5)):free()
    local function compare(path)
      return message_of(function() assert.matches_golden(sink:snapshot(), path) end)
    end
    if os.getenv("GPUMEM_UPDATE_GOLDEN") then
      support.skip(pending, "machine", "it would replace the baseline")
    end
    assert.matches("at record 1: ", compare("examples/spec/golden/upload.json"))
    assert.matches("GPUMEM_UPDATE_GOLDEN", compare(support.temp_path("none.json")))
  end)

  it("refuses wrong arguments, negated or not", function()
    for text, misuse in pairs {
      ["needs a resource, not nil"] = function() assert.is_not.no_leaks(nil) end,
      ["needs a resource, not gpumem.device"] = function() assert.no_leaks(sim) end,
      ["needs a device, not gpumem.resource"] = function() assert.no_findings(pool) end,
      ["needs a kind and then a call"] = function() assert.fails_with(pool:allocate(0)) end,
    } do
      assert.matches("busted_spec.lua:%d+: assert%.[%a_]+ " .. text, message_of(misuse))
    end
  end)

  it("the example of a user's spec passes", function()
    local run = support.shell("cd examples/spec && " .. support.command(support.interpreter,
      support.root .. "/spec/runner.lua", "-o", "plainTerminal", "-m", "./?.lua",
      "staging_spec.lua"))
    assert.matches("4 successes / 0 failures / 0 errors / 0 pending", run.stdout .. run.stderr)
  end)
end)

describe("assert.all_close", function()
  local exec

  before_each(function()
    exec = assert(gpumem.executor(support.device()))
  end)

  after_each(function()
    exec:close()
  end)

  local function differs(text, ...)
    support.raises(text, function(...) assert.all_close(...) end, ...)
    assert.is_not.all_close(...)
  end

  it("allows what the dtype or the options allow", function()
    local x = assert(exec:upload { { 0.1, 1 / 0 }, { 1000, 0 } })
    assert.all_close(x, { { 0.1, 1 / 0 }, { 1000.001, 0 } })
    assert.all_close(assert(exec:cast(x, "bf16")), x)
    assert.all_close(x, { { 0.2, 1 / 0 }, { 1010, 0 } }, { rtol = 0.01, atol = 0.1 })
    assert.all_close(exec:upload({ 3 }, { shape = {} }), 3)
    support.raises("but all are", function() assert.is_not.all_close(x, x) end)
  end)

  it("shows the worst element", function()
    local x = assert(exec:upload { { 1, 2, 3 }, { 4, 5, 6 } })
    differs("2 of 6 elements are not close. The worst is [2, 1]: it is 4.0, not 4.5", x,
      { { 1, 2.1, 3 }, { 4.5, 5, 6 } })
    differs("my words", x, { 1 }, "my words")
  end)

  it("passes no NaN, other infinity, other shape or nearby integer", function()
    local loose = { rtol = 1e9, atol = 1e9 }
    differs("[2]: it is NaN", exec:upload { 1, 0 / 0 }, { 1, 0 / 0 }, loose)
    differs("not NaN", exec:upload { 1 }, { 0 / 0 }, loose)
    differs("not inf", exec:upload { 1 }, { 1 / 0 }, loose)
    differs("not inf", exec:upload { -1 / 0 }, { 1 / 0 }, loose)
    differs("shape [2], but it is [1, 2]", exec:upload { { 1, 2 } }, { 1, 2 })
    differs("shape [0], but it is [1]", exec:upload { 1 }, {})
    differs("off by 1 ", exec:upload({ 1 << 62 }, { dtype = "i64" }), { (1 << 62) + 1 })
    differs("off by 1.84e+19", exec:upload({ -1 }, { dtype = "u64" }),
      exec:upload({ -1 }, { dtype = "i8" }))
    differs("it is inf", exec:upload { 1 / 0 }, { 1e308 }, loose)
  end)

  it("compares large integers with floats exactly, and shows a u64 unsigned", function()
    local most = assert(exec:upload({ -1 }, { dtype = "u64" }))
    assert.all_close(most, { -1 })
    differs("it is 18446744073709551615, not 18446744073709551614", most, { -2 })
    differs("not -1.0", most, { -1.0 })
    differs("off by 1 ", most, { 2.0 ^ 64 })
    differs("off by 1 ", exec:upload({ (1 << 53) + 1 }, { dtype = "i64" }), { 2.0 ^ 53 })
    differs("off by 1 ", exec:upload({ -1 << 53 }, { dtype = "f64" }), { (-1 << 53) - 1 },
      { rtol = 0 })
    differs("off by 1e-13", exec:upload({ -1 }, { dtype = "i8" }), { -1 + 901 * 2.0 ^ -53 })
    assert.all_close(exec:upload({ 0 }, { dtype = "u64" }), { -0.25 }, { atol = 1 })
  end)

  it("takes the lists of empty storage", function()
    local x = assert(exec:storage { 2, 0, 3 })
    assert.all_close(x, x:to_table())
    differs("shape [0], but it is [2, 0, 3]", x, {})
    differs("shape [2, 0], but", x, exec:storage { 2, 0 })
    differs("shape [1, 0], but it is [1]", exec:upload { 1 }, { {} })
  end)

  it("raises on misuse, even when it is negated", function()
    local x = assert(exec:upload { { 1 }, { 2 } })
    for _, check in ipairs { function(...) assert.all_close(...) end,
      function(...) assert.is_not.all_close(...) end } do
      support.raises("uninitialized", check, exec:storage(1), { 1 })
      support.raises("ragged", check, x, { { 1 }, { 2, 3 } })
      support.raises("must be a number", check, x, { { 1 }, { "2" } })
      support.raises("unknown option 'tol'", check, x, x, { tol = 1 })
      support.raises("finite", check, x, x, { atol = 0 / 0 })
    end
  end)
end)
