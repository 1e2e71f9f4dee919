-- What a launch's signature and arguments promise, and the limits of the checks.

local gpumem = require "gpumem"
local helpers = require "spec.kernel.helpers"
local sim_support = require "spec.sim.support"
local support = require "spec.support"

local SEEDS = { seeds = 3 }

-- Each thread stores to the word of `x` that has its index.
local NUMBER = helpers.test_ptx({ "x", "y" },
  "mad.wide.u32 %d0, %t, 4, %x; st.global.u32 [%d0], %t;")

local function on_block(signature, threads, arguments)
  return function(memory, stream, _, sim)
    local kernel <close> = helpers.kernel(sim, NUMBER, "test", signature)
    local block <close> = assert(memory:allocate(256, stream, "words"))
    assert(stream:launch(kernel, { block = threads }, arguments(block)))
    stream:synchronize()
  end
end

local function on_storage(access, threads, bytes)
  return function(memory, _, _, sim)
    local kernel <close> = helpers.kernel(sim, NUMBER, "test", { access, "in" })
    local exec <close> = assert(gpumem.executor(sim, { resource = memory }))
    local x <close> = assert(exec:upload { ("\0"):rep(bytes // 4):byte(1, -1) })
    assert(exec:launch(kernel, { block = threads }, x, nil))
    exec:synchronize()
  end
end

describe("a kernel's argument", function()
  it("is held to its slice", function()
    local function slice(block) return block:slice(64, 64), nil end
    local message = sim_support.finds({ kind = "OutOfBounds", tag = "words", offset = 128 }, SEEDS,
      on_block({ "out", "in" }, 17, slice))
    assert.matches("offset 64 of argument 1, a slice or view of 64 bytes", message, 1, true)
    sim_support.finds_nothing(SEEDS, on_block({ "out", "in" }, 16, slice))
    sim_support.finds_nothing({ seeds = 1, strict = false }, on_block({ "out", "in" }, 17, slice))
  end)

  it("takes no store if it is `in`", function()
    local message = sim_support.finds({ kind = "AccessMisuse", kernel = "test" }, SEEDS,
      on_block({ "in", "in" }, 4, function(block) return block, nil end))
    assert.matches('argument 1, which the signature calls "in"', message, 1, true)
  end)

  it("may do what another with the same address allows", function()
    sim_support.finds_nothing(SEEDS, on_block({ "in", "out" }, 64, function(block)
      return block:slice(0, 4), block
    end))
    sim_support.finds_nothing(SEEDS, on_block({ "u64", "in" }, 64, function(block)
      return block.ptr, block:slice(0, 4)
    end))
  end)

  it("must be wholly written if it is storage and `out`", function()
    sim_support.finds({ kind = "AccessMisuse", offset = 160 }, SEEDS, on_storage("out", 40, 256))
    sim_support.finds_nothing(SEEDS, on_storage("out", 64, 256))
    sim_support.finds_nothing(SEEDS, on_storage("inout", 40, 256))
  end)
end)

describe("a launch with more address ranges than are remembered", function()
  it("says that a race with another stream may have been missed", function()
    local ptx = helpers.test_ptx({ "x" },
      "mad.lo.u32 %r0, %b, 1024, %t; mad.wide.u32 %d0, %r0, 8, %x; st.global.u32 [%d0], %t;")
    local function omitted(blocks)
      return sim_support.run({}, function(memory, stream, _, sim)
        local kernel <close> = helpers.kernel(sim, ptx, "test", { "out" })
        local x <close> = assert(memory:allocate(8192 * blocks, stream))
        assert(stream:launch(kernel, { grid = blocks, block = 1024 }, x))
      end).omitted
    end
    assert.is_nil(omitted(256))
    assert.equal(1, omitted(257))
  end)
end)

describe("checks that run out of memory", function()
  local SCENARIO = [[
    local gpumem = require "gpumem"
    local function work(ptx)
      local gpumem = require "gpumem"
      local sim <close> = gpumem.simulator()
      local module <close> = assert(sim:load_ptx(ptx))
      local kernel <close> = assert(module:kernel("add", { "u32", "u32", "inout" }))
      local memory <close> = gpumem.resource.direct(sim)
      local stream <close> = sim:stream()
      local x <close> = assert(memory:allocate(1 << 20, stream))
      assert(stream:fill(x, 0))
      assert(stream:launch(kernel, { grid = 1024, block = 256 }, 1 << 18, 7, x))
      assert(x:read(4, (1 << 20) - 4) == string.pack("I4", 7))
    end
    return { run = function() %s(work, %q) end }
  ]]

  local function run(caller, limit)
    local path = support.temp_file("large.lua", SCENARIO:format(caller, helpers.ADD))
    return support.shell(support.command("env", "GPUMEM_CHECK_MEMORY=" .. limit,
      support.interpreter, support.root .. "/bin/gpumem", "run", path))
  end

  for place, caller in pairs {
    ["the scenario"] = "(function(work, ptx) work(ptx) end)",
    ["a worker"] = "(function(...) local w <close> = gpumem.worker() assert(w:call(...)) end)",
  } do
    it("let the kernel finish, but fail a run, in " .. place, function()
      local starved = run(caller, 1 << 20)
      assert.equal(1, starved.status, starved.stdout .. starved.stderr)
      assert.matches("they may have missed a bug", starved.stdout, 1, true)
      local fed = run(caller, 4 << 20)
      assert.equal(0, fed.status, fed.stdout .. fed.stderr)
    end)
  end
end)
