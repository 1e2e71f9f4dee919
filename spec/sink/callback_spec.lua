local gpumem = require "gpumem"
local support = require "spec.support"

local R, S = gpumem.resource, gpumem.sink

local function logged(callback)
  return R.logging(R.pool(gpumem.simulator()), S.callback(callback))
end

describe("a callback sink", function()
  it("gets each record before the call returns", function()
    local seen = {}
    local memory <close> = logged(function(record) seen[#seen + 1] = record end)
    local block = assert(memory:allocate(5, nil, "x"))
    assert.same({ 1, "allocate", block.ptr }, { #seen, seen[1].action, seen[1].ptr })
    assert(block:free())
    assert.same({ 2, "deallocate" }, { #seen, seen[2].action })
  end)

  for how, case in pairs {
    ["returning false"] = { function() return false end, "the callback returned false" },
    raising = { function() error("no room", 0) end, "the callback raised: no room" },
    ["raising a table"] = { function() error {} end, "the callback raised: table" },
  } do
    it("refuses a record by " .. how .. ", which changes no result", function()
      local memory <close> = logged(case[1])
      assert.is_true(memory:allocate(5):free())
      assert.same({ 2, case[2] }, { memory:dropped_records() })
      assert.same({ 1, 0 }, { memory:stats().allocations, memory:stats().live_bytes })
    end)
  end

  it("may use its own resource, and is never nested", function()
    local memory
    local depth, deepest, calls = 0, 0, 0
    memory = logged(function()
      depth, calls = depth + 1, calls + 1
      deepest = math.max(deepest, depth)
      assert(calls > 20 or memory:allocate(1):free())
      depth = depth - 1
    end)
    assert(memory:allocate(1):free())
    for _ = 1, 10 do
      assert.equal(0, memory:dropped_records())
    end
    assert.same({ 1, 42, 0 }, { deepest, calls, memory:bytes_outstanding() })
    memory:close()
  end)

  it("may close its own resource", function()
    local memory
    memory = logged(function() memory:close() end)
    assert.is_true(memory:allocate(1):free())
    assert.equal("gpumem.resource: closed", tostring(memory))
  end)

  it("is not called in a finalizer, but at the next call", function()
    local seen = {}
    local memory <close> = logged(function(record) seen[#seen + 1] = record.collected or false end)
    assert(memory:allocate(1))
    setmetatable({}, { __gc = function() memory:reap_pending() end })
    collectgarbage()
    assert.equal(1, #seen)
    memory:stats()
    assert.equal(3, #seen)
  end)

  it("runs in its own state for another thread's records, up to the queue's bound", function()
    local count = 0
    local memory <close> = logged(function() count = count + 1 end)
    -- The thread holds back until the call that starts it has returned, and can deliver no more.
    local gate = support.temp_path("gate")
    local thread = assert(gpumem.thread(function(shared, path)
      repeat until os.remove(path)
      for _ = 1, 70000 do
        shared:reap_pending()
      end
    end, memory, gate))
    support.write_file(gate, "")
    assert(thread:join())
    local dropped, reason = memory:dropped_records()
    assert.equal(70000, count + dropped)
    assert.same({ true, "the callback's queue is full" }, { count >= 65536, reason })
  end)

  it("drops records once its state has closed", function()
    local _, memory = assert(gpumem.thread(function()
      local module = require "gpumem"
      local pool = module.resource.pool(module.simulator())
      return module.resource.logging(pool, module.sink.callback(print))
    end):join())
    assert.is_true(memory:allocate(1):free())
    assert.same({ 2, "the callback's Lua state has closed" }, { memory:dropped_records() })
  end)

  it("lets go of its function when it ends", function()
    local functions = setmetatable({}, { __mode = "k" })
    do
      local function callback() return functions end
      functions[callback] = true
      logged(callback)
    end
    collectgarbage()
    gpumem.simulator()
    collectgarbage()
    assert.is_nil(next(functions))
    support.raises("function expected", S.callback, {})
  end)
end)
