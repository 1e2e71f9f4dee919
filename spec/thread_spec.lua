local gpumem = require "gpumem"
local support = require "spec.support"
local trace = require "gpumem.trace"

local R, fails, raises = gpumem.resource, support.fails, support.raises

local function echo(...)
  return ...
end

describe("a thread", function()
  it("copies plain values there and back", function()
    local values = table.pack(nil, false, math.mininteger, 2.0, "a\0b", { 1, { x = 0.5 } }, nil)
    local thread = assert(gpumem.thread(echo, table.unpack(values, 1, values.n)))
    local results = table.pack(select(2, assert(thread:join())))
    assert.same(values, results)
    assert.equal("float", math.type(results[4]))
    assert.same(values, table.pack(select(2, thread:join())))
    assert.equal("gpumem.thread: finished", tostring(thread))
  end)

  it("can be joined by a finalizer in the middle of a join", function()
    local thread = assert(gpumem.thread(function()
      local rows = {}
      for i = 1, 50000 do
        rows[i] = { "row " .. i }
      end
      return rows
    end))
    local inner
    collectgarbage()
    setmetatable({}, { __gc = function() inner = #select(2, thread:join()) end })
    assert.equal("row 50000", select(2, thread:join())[50000][1])
    collectgarbage()
    assert.equal(50000, inner)
  end)

  it("keeps cycles and shared tables", function()
    local ring = {}
    ring.next = ring
    local _, a, b = assert(gpumem.thread(echo, ring, ring):join())
    assert.is_true(a == b and a.next == a and a ~= ring)
  end)

  it("shares devices, streams, resources and sinks", function()
    local device = support.device()
    local shared = { device, device:stream(), R.pool(device), gpumem.sink.memory() }
    local _, back = assert(gpumem.thread(function(objects)
      local closed <close> = objects[3]
      assert(require("gpumem").resource.logging(closed, objects[4]):allocate(9, objects[2]):free())
      return { objects[1], objects[2], objects[4] }
    end, shared):join())
    assert.is_true(back[1] == shared[1] and back[2] == shared[2] and back[3] == shared[4])
    assert.same({ 1, 2 }, { shared[3]:stats().allocations, #shared[4] })
  end)

  it("inherits the search paths, and has globals of its own", function()
    local _, path, cpath, busted = assert(gpumem.thread(function()
      return package.path, package.cpath, rawget(_G, "describe")
    end):join())
    assert.same({ package.path, package.cpath }, { path, cpath, busted })
  end)

  it("gives an error back with its traceback", function()
    local message = fails("Script", gpumem.thread(function() error("boom") end):join())
    assert.matches("thread_spec.lua:%d+: boom\nstack traceback:", message)
    assert.matches("result 1 holds a function",
      fails("Script", gpumem.thread(function() return print end):join()))
  end)

  it("refuses what cannot travel, by name", function()
    local secret = 1
    raises("the upvalue 'secret'", gpumem.thread, function() return secret end)
    raises("Lua function expected", gpumem.thread, print)
    raises("argument 2 holds a function", gpumem.thread, echo, 1, { print })
    raises("holds a gpumem.block", gpumem.thread, echo, R.pool(gpumem.simulator()):allocate(1))
    local deep, closed = {}, gpumem.sink.null()
    for _ = 1, 300 do
      deep = { deep }
    end
    raises("more than 200 deep", gpumem.thread, echo, deep)
    closed:close()
    raises("closed gpumem.sink", gpumem.thread, echo, closed)
  end)

  it("is stopped by close, even inside pcall and a coroutine, and its blocks are freed", function()
    local pool <close> = R.pool(support.device())
    local thread = assert(gpumem.thread(function(shared)
      local _ = shared:allocate(1)
      while true do
        pcall(coroutine.wrap(function() while true do pcall(os.clock) end end))
      end
    end, pool))
    repeat until pool:stats().allocations == 1
    assert(thread:close() and thread:close())
    assert.equal(0, pool:bytes_outstanding())
    raises("closed gpumem.thread", thread.join, thread)
  end)

  it("runs to its end when its handle is collected", function()
    local pool <close> = R.pool(support.device())
    local start = gpumem.sink.memory()
    gpumem.thread(function(shared, signal)
      repeat until #signal > 0
      shared:allocate(1):free()
    end, pool, start)
    collectgarbage()
    assert(R.logging(pool, start):reap_pending())
    local deadline = os.time() + 60
    repeat until pool:stats().allocations == 1 or os.time() > deadline
    assert.equal(1, pool:stats().allocations)
  end)
end)

describe("eight threads on one logged stack", function()
  for name, leaf in pairs { pool = R.pool, async = R.async, direct = R.direct } do
    it("lose no byte over " .. name .. ", and give a log that replays", function()
      local device, path = support.device(), support.temp_path("threads.csv")
      local kept, file = gpumem.sink.memory(), gpumem.sink.csv(path)
      local memory <close> = R.logging(R.logging(R.budget(leaf(device), "24MiB"), kept), file)
      local threads = {}
      for id = 1, 8 do
        threads[id] = assert(gpumem.thread(function(shared, gpu, seed)
          math.randomseed(seed)
          local stream <close> = assert(gpu:stream())
          local blocks, made = {}, 0
          for _ = 1, 600 do
            local slot = math.random(8)
            assert(not blocks[slot] or blocks[slot]:free())
            blocks[slot] = shared:try_allocate(math.random(1 << 20), stream, "thread " .. seed)
            made = made + (blocks[slot] and 1 or 0)
          end
          for _, block in pairs(blocks) do
            assert(block:free())
          end
          return made
        end, memory, device, id))
      end
      local made = 0
      for _, thread in ipairs(threads) do
        made = made + select(2, assert(thread:join()))
      end
      assert(memory:trim() and file:close())
      local stats = memory:stats()
      assert.same({ made, 4800 - made, 0, 0, 0 }, { stats.allocations, stats.failures,
        memory:bytes_outstanding(), stats.reserved_bytes, memory:dropped_records() })

      local live, last, thread_ids = {}, 0, {}
      for _, record in ipairs(kept:snapshot()) do
        assert(record.order_counter > last)
        last, thread_ids[record.thread_id] = record.order_counter, true
        if record.ptr then
          assert((record.action == "allocate") == not live[record.ptr], "an address is live twice")
          live[record.ptr] = record.action == "allocate" or nil
        end
      end
      assert.is_nil(next(live))
      assert.is_not_nil(next(thread_ids, (next(thread_ids))))

      local result = assert(trace.replay(assert(trace.load(path)), R.pool(gpumem.simulator())))
      assert.same({ true, made, stats.peak_live_bytes },
        { result.completed, result.allocations, result.peak_live_bytes })
    end)
  end
end)
