-- Resources that are written in Lua. conformance_spec.lua has what they share with the others.

local gpumem = require "gpumem"
local scenario = require "gpumem.scenario"
local support = require "spec.support"

local R, fails, raises = gpumem.resource, support.fails, support.raises

describe("a custom resource", function()
  local sim, pool

  before_each(function()
    sim = gpumem.simulator()
    pool = R.pool(sim)
  end)

  local function nothing() end

  local function passing_on(free)
    return R.custom(pool, {
      allocate = pool.allocate,
      free = free or function(_, piece) piece:free() end,
    })
  end

  -- Puts its pieces at these offsets of one block.
  local function placing(offsets, functions)
    local arena = assert(pool:allocate(4096, nil, "arena"))
    functions = functions or {}
    return R.custom(pool, {
      allocate = function(_, bytes, stream)
        local piece = arena:slice(table.remove(offsets, 1), bytes)
        return piece, (functions.allocate or nothing)(piece, stream)
      end,
      free = functions.free or nothing,
    }), arena
  end

  local function kinds()
    local found = {}
    for position, finding in ipairs(sim:findings()) do
      found[position] = finding.kind
    end
    return found
  end

  it("gives its functions the upstream, the request, and the very piece", function()
    local stream, seen = sim:stream(), {}
    local memory = R.custom(pool, {
      allocate = function(upstream, bytes, on, tag)
        seen.piece, seen.stream = upstream:allocate(2 * bytes, on), on
        table.insert(seen, { upstream == pool, bytes, on.id, tag })
        return seen.piece
      end,
      free = function(_, piece, on)
        table.insert(seen, rawequal(piece, seen.piece) and rawequal(on, seen.stream))
        piece:free()
      end,
      trim = function(upstream) table.insert(seen, upstream == pool) end,
    })
    assert(memory:allocate(100, stream, "a")):free()
    assert(memory:allocate(7)):close()
    assert(memory:trim())
    assert.same({ { true, 100, stream.id, "a" }, true, { true, 7, 0, "untagged" }, true, true },
      { table.unpack(seen) })
    assert.matches("custom(pool)", tostring(memory), 1, true)
  end)

  it("raises for functions that are missing or unknown", function()
    raises("free must be a function", R.custom, pool, { allocate = nothing })
    raises("reap", R.custom, pool, { allocate = nothing, free = nothing, reap = nothing })
    raises("gpumem.resource expected", R.custom, sim, { allocate = nothing, free = nothing })
  end)

  it("refuses what is no piece, and loses no memory", function()
    local memory
    for reason, allocate in pairs {
      ["raised: .*boom"] = function(upstream) error(upstream:allocate(1) and "boom") end,
      ["gave nil, not a block"] = nothing,
      ["gave number"] = function() return 4096 end,
      ["%(full%) without a kind"] = function() return nil, "full" end,
      ["gave 999 bytes for a request of 1000"] = function(up) return up:allocate(999) end,
      ["multiple of 256"] = function(up) return up:allocate(2000):slice(8) end,
      ["another device's"] = function() return R.pool(gpumem.simulator()):allocate(1000) end,
      ["another resource"] = function() return R.direct(sim):allocate(1000) end,
      ["has been freed"] = function(up)
        local block <close> = up:allocate(1000)
        return block
      end,
      ["yield"] = coroutine.yield,
      ["by its own functions"] = function() return assert(memory:allocate(1)) end,
    } do
      memory = R.custom(pool, { allocate = allocate, free = error })
      assert.matches(reason, fails("Script", coroutine.wrap(memory.allocate)(memory, 1000)))
      collectgarbage()
      assert.same({ 0, 0 }, { memory:stats().live_bytes, pool:stats().live_bytes })
    end
  end)

  it("passes a refusal on as it is", function()
    local budget = R.budget(pool, 100)
    local memory = R.custom(budget, { allocate = budget.allocate, free = nothing })
    local _ <close> = assert(budget:allocate(60))
    assert.same({ budget:allocate(50) }, { memory:allocate(50) })
  end)

  it("gives Script for an error in free, or defers it, and frees the block", function()
    local memory = passing_on(function() error "boom" end)
    assert.matches("free raised: .*boom", fails("Script", assert(memory:allocate(1)):free()))
    do
      local _ <close> = assert(memory:allocate(1))
    end
    assert.matches("earlier release failed: .*boom", fails("Script", sim:synchronize()))
    collectgarbage()
    assert.same({ 0, 0 }, { memory:bytes_outstanding(), pool:bytes_outstanding() })
  end)

  it("runs no function in a finalizer", function()
    local in_finalizer, refusal = {}, nil
    local memory = passing_on(function(_, piece)
      table.insert(in_finalizer, collectgarbage("count") == nil)
      piece:free()
    end)
    assert(memory:allocate(1))
    setmetatable({}, { __gc = function() refusal = select(3, memory:allocate(1)) end })
    collectgarbage()
    assert.same({ {}, "FailedPrecondition" }, { in_finalizer, refusal })
    assert.equal(0, pool:stats().live_bytes)
    assert.same({ false }, in_finalizer)
  end)

  it("reuses the memory of garbage when its upstream is full", function()
    pool = R.pool(sim, { limit = "4MiB" })
    local memory = passing_on()
    for _ = 1, 20 do
      assert(memory:allocate("3MiB"))
    end
  end)

  it("trims when it ends, and so gives all back", function()
    local bump = dofile(support.root .. "/examples/allocators/bump.lua")
    local memory = bump(sim)
    local block = assert(memory:allocate(1))
    memory:close()
    block:free()
    assert.equal(sim:info().total_bytes, sim:info().free_bytes)
  end)

  it("survives functions that close what the call is using", function()
    local stream, memory, exec = sim:stream(), nil, nil
    memory = R.custom(pool, {
      allocate = function(upstream, bytes)
        for _, handle in ipairs { stream, memory, exec } do
          handle:close()
        end
        collectgarbage()
        return upstream:allocate(bytes)
      end,
      free = function(_, piece) piece:free() end,
    })
    local again = gpumem._internal.duplicate(memory)
    assert(memory:allocate(1, stream)):free()
    exec = assert(gpumem.executor(sim, { resource = again }))
    again:close()
    pcall(exec.upload, exec, { 1 })
    collectgarbage()
    assert.equal(0, pool:stats().live_bytes)
  end)

  it("serves an executor", function()
    local memory <close> = require "gpumem.allocators.torch"(sim)
    local exec <close> = assert(gpumem.executor(sim, { resource = memory }))
    for _ = 1, 3 do
      local x <close> = assert(exec:upload { 0, 100 })
      local y <close> = assert(exec:silu(x))
      assert.same({ 0, 100 }, y:read())
    end
    assert.same({}, kinds())
  end)

  describe("has as a finding", function()
    it("a piece that overlaps a live one, which it refuses", function()
      local memory = placing { 256, 0, 0 }
      local _ <close> = assert(memory:allocate(256, nil, "first"))
      assert.matches("'second' .* overlaps the live block 'first' .* offset %-256",
        fails("Script", memory:allocate(257, nil, "second")))
      assert(memory:allocate(256)):free()
      assert.same({ "OutOfBounds" }, kinds())
    end)

    it("an overrun from one piece into the next", function()
      local memory, stream = placing { 0, 256 }, sim:stream()
      local first, second = memory:allocate(256, stream), memory:allocate(256, stream)
      stream:fill(sim:wrap(first.ptr, 300), 1)
      assert.same({ "OutOfBounds" }, kinds())
      assert(first:free() and second:free())
    end)

    it("reuse on another stream, unless the allocator waits", function()
      for _, waits in ipairs { true, false } do
        local event
        local memory = placing({ 0, 0 }, waits and {
          allocate = function(_, stream) assert(not event or stream:wait(event)) end,
          free = function(_, _, stream) event = stream:record() end,
        })
        for _, stream in ipairs { sim:stream(), sim:stream() } do
          local block <close> = assert(memory:allocate(256, stream))
          assert(stream:fill(block, 1))
        end
        assert.same({ not waits and "Race" or nil }, kinds())
      end
    end)

    it("a read of a piece that is unwritten, but not of one that the allocator filled", function()
      local zeroing =
        placing({ 0 }, { allocate = function(piece, stream) stream:fill(piece, 0) end })
      assert.equal("\0\0", zeroing:allocate(2):read())
      local prefilled, arena = placing { 256 }
      arena:write("ab", 256)
      assert.equal("ab", prefilled:allocate(2):read())
      assert.same({}, kinds())
      placing { 0 }:allocate(2):read()
      assert.same({ "UninitializedRead" }, kinds())
    end)

    it("a free of a block whose piece is live, which keeps its memory", function()
      local memory, arena = placing { 0 }
      local block = assert(memory:allocate(2))
      assert(arena:free() and block:write("ok"))
      assert.same({ { "UseAfterFree" }, "ok" }, { kinds(), block:read() })
      assert(block:free())
      assert.equal(0, pool:stats().live_bytes)
    end)
  end)

  it("is trimmed when its thread ends, and so is one below it", function()
    assert.same({}, scenario.run(function()
      assert(gpumem.thread(function(root)
        local g = require "gpumem"
        local kept
        _G.memory = g.resource.custom(dofile(root .. "/examples/allocators/bump.lua")(g.device()), {
          allocate = function(upstream, bytes) return upstream:allocate(bytes) end,
          free = function(_, piece) kept = piece end,
          trim = function() kept:close() end,
        })
        assert(_G.memory:allocate(10):free())
      end, support.root):join())
    end).failures)
  end)

  it("fails a scenario if it leaks, but not for idle memory that its trim gives back", function()
    local kept = {}
    local function caching(trims)
      return function(run)
        local cached = {}
        local memory = R.custom(R.pool(run.device), {
          allocate = function(upstream, bytes) return upstream:allocate(bytes, nil, "cached") end,
          free = function(_, piece) table.insert(cached, piece) end,
          trim = trims and function() return cached[1]:close() end or nil,
        })
        table.insert(kept, memory)
        assert(memory:allocate(1)):free()
      end
    end
    assert.same({}, scenario.run(caching(true)).failures)
    assert.matches("leak: 1 block tagged 'cached'.*custom_spec%.lua:%d+",
      scenario.run(caching(false)).failures[1].message)
  end)
end)
