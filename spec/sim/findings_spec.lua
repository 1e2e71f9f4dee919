local gpumem = require "gpumem"
local sim_support = require "spec.sim.support"

local R = gpumem.resource
local finds, finds_nothing = sim_support.finds, sim_support.finds_nothing

local function guarded(sim)
  return R.guard(R.pool(sim))
end

describe("reusing a block that another stream still writes", function()
  local function reuse(bracketed)
    return function(memory, one, two)
      local first = memory:allocate(1024, one, "first")
      assert(not bracketed or memory:prepare_block_use(first, two, "write"))
      assert(two:fill(first, 1))
      assert(not bracketed or memory:finish_block_use(first, two, "write"))
      assert(first:free())
      local second <close> = memory:allocate(1024, one, "second")
      assert(one:fill(second, 2))
      assert(second:read() == ("\2"):rep(1024) or not bracketed)
    end
  end

  for name, resource in pairs { pool = R.pool, async = R.async, ["guard(pool)"] = guarded } do
    it("is found on every seed over " .. name, function()
      local message = finds(
        { kind = "UseAfterFree", tag = "first", offset = 0, streams = { 2, 1 } },
        { seeds = 200, resource = resource }, reuse(false))
      assert.matches("the fill on stream 2 %(%S*findings_spec.lua:16%) writes block 'first'.*"
        .. "the free on stream 1 %(%S*findings_spec.lua:18%) does not wait for it", message)
    end)

    it("is found on none of 200 over " .. name .. " once the write is bracketed", function()
      finds_nothing({ seeds = 200, resource = resource }, reuse(true))
    end)
  end

  it("is found over direct, whose free waits only for the block's own stream", function()
    finds({ kind = "UseAfterFree", tag = "first" }, { resource = R.direct }, reuse(false))
  end)
end)

describe("a finding's line", function()
  it("keeps whole names from the end of a long path", function()
    local path = ("folder/"):rep(50) .. "bug.lua"
    local body = load("local memory = ...; memory:allocate(8):read()", "@" .. path)
    assert.matches("%(%.%.%./folder/[%a/]*bug.lua:1%)", finds({}, { seeds = 1 }, body))
  end)
end)

describe("a race", function()
  it("names both operations, the block and the first byte that they share", function()
    local message = finds({ kind = "Race", tag = "shared", offset = 40, streams = { 1, 2 } }, {},
      function(memory, one, two, sim)
        local block <close> = memory:allocate(100, nil, "shared")
        assert(one:fill(block:slice(0, 60), 1))
        assert(two:write(block:slice(40, 60), ("x"):rep(60)))
        assert(sim:synchronize())
      end)
    assert.matches("^Race: the fill on stream 1 %(%S+:%d+%) writes .* and the write from the host "
      .. "on stream 2 %(%S+:%d+%) writes block 'shared' %(100 bytes%) at offset 40", message)
  end)

  it("with a first write is not also an uninitialized read, even through a copy", function()
    finds({ kind = "Race", tag = "from" }, {}, function(memory, one, two, sim)
      local from <close> = memory:allocate(8, one, "from")
      local to <close> = memory:allocate(8, two, "to")
      assert(one:fill(from, 1) and two:copy(to, from) and to:read() and sim:synchronize())
    end)
  end)

  it("is found between a read and a later write", function()
    finds({ kind = "Race", streams = { 1, 2 } }, {}, function(memory, one, two, sim)
      local from <close> = memory:allocate(1)
      local to <close> = memory:allocate(1)
      assert(from:write("x") and one:copy(to, from) and two:fill(from, 0) and sim:synchronize())
    end)
  end)

  it("is not two reads, nor writes to different bytes", function()
    finds_nothing({}, function(memory, one, two, sim)
      local from <close> = memory:allocate(3)
      local to <close> = memory:allocate(6)
      assert(from:write("abc"))
      assert(one:copy(to:slice(0, 3), from) and two:copy(to:slice(3, 3), from))
      assert(sim:synchronize() and to:read() == "abcabc")
    end)
  end)

  for how, order in pairs {
    ["an event"] = function(one, two) two:wait(one:record()) end,
    ["events through a third stream"] = function(one, two, sim)
      local third <close> = sim:stream()
      assert(third:wait(one:record()) and two:wait(third:record()))
    end,
    ["synchronizing the stream"] = function(one) one:synchronize() end,
    ["synchronizing an event"] = function(one) one:record():synchronize() end,
    ["synchronizing the device"] = function(_, _, sim) sim:synchronize() end,
    ["a query that says yes"] = function(one) repeat until one:query() end,
    ["another thread's wait"] = function(one)
      gpumem.thread(function(stream) stream:synchronize() end, one):join()
    end,
  } do
    it("is cured by " .. how, function()
      finds_nothing({}, function(memory, one, two, sim)
        local block <close> = memory:allocate(1, two)
        assert(one:write(block, "1"))
        order(one, two, sim)
        assert(two:write(block, "2") and block:read() == "2")
      end)
    end)
  end

  for how, distraction in pairs {
    ["asking for findings"] = function(_, _, _, sim) sim:findings() end,
    ["a delay"] = function(_, _, two) two:delay(1000) end,
    ["synchronizing the second stream"] = function(_, _, two) two:synchronize() end,
    ["the pool's wait to reuse other memory"] = function(memory, one, two)
      assert(memory:allocate(256, one):free() and memory:allocate(256, two):free())
    end,
    ["the collector's wait"] = function(memory, one, two)
      assert(one:fill(memory:allocate(256, two), 0))
      collectgarbage()
    end,
    ["a budget's reap"] = function(_, one, _, sim)
      local budget = R.budget(R.async(sim), 1)
      assert(budget:allocate(1, one):free() and budget:allocate(1, one):free())
    end,
    ["a guard's wait"] = function(memory, one)
      assert(R.guard(memory):allocate(1, one):free())
    end,
  } do
    it("is not hidden by " .. how, function()
      finds({ kind = "Race", tag = "contested" }, { seeds = 8 }, function(memory, one, two, sim)
        local block <close> = memory:allocate(1, nil, "contested")
        assert(one:fill(block, 1))
        distraction(memory, one, two, sim)
        assert(two:fill(block, 2) and sim:synchronize())
      end)
    end)
  end

  it("is not cured by an event that was recorded too early", function()
    finds({ kind = "Race" }, {}, function(memory, one, two, sim)
      local block <close> = memory:allocate(1)
      local early = one:record()
      assert(one:fill(block, 1) and two:wait(early) and two:fill(block, 2) and sim:synchronize())
    end)
  end)

  for name, resource in pairs { pool = R.pool, async = R.async } do
    it("over " .. name .. " is a stream that does not wait for a block's allocation", function()
      finds({ kind = "Race", tag = "new" }, { resource = resource }, function(memory, one, two, sim)
        local old = memory:allocate(256, one, "old")
        assert(one:fill(old, 1) and old:free())
        local new <close> = memory:allocate(256, one, "new")
        assert(two:fill(new, 2) and sim:synchronize())
      end)
    end)
  end
end)

describe("the driver's stream-ordered memory", function()
  it("must be waited for by another stream, if its own was busy", function()
    finds({ kind = "Race", streams = { 1, 2 } }, { resource = R.async }, function(memory, one, two)
      assert(one:delay(1))
      local block <close> = memory:allocate(1, one)
      assert(two:fill(block, 1) and two:synchronize())
    end)
  end)
end)

describe("a use after free", function()
  it("through a stale address names the free", function()
    assert.matches("writes block 'gone' .* after the free on stream 0",
      finds({ kind = "UseAfterFree", tag = "gone", offset = 4 }, {}, function(memory, _, _, sim)
        local block = memory:allocate(16, nil, "gone")
        assert(block:free() and sim:wrap(block.ptr + 4, 4):write("late"))
      end))
  end)

  it("is never the collector's doing", function()
    for _, resource in ipairs { R.pool, R.async, R.direct, guarded } do
      finds_nothing({ resource = resource, seeds = 6 }, function(memory, one, two)
        assert(two:fill(memory:allocate(256, one), 1))
        collectgarbage()
        local next_owner <close> = memory:allocate(256, one)
        assert(one:fill(next_owner, 2) and next_owner:read() == ("\2"):rep(256))
        assert(next_owner:free() and memory:trim())
      end)
    end
  end)

  it("is never the pool's, when it moves a page that queued work still writes", function()
    local function tight(sim) return R.pool(sim, { limit = "6MiB" }) end
    finds_nothing({ resource = tight, seeds = 3 }, function(memory, one, two, sim)
      local busy = memory:allocate("2MiB", one)
      local _ <close> = memory:allocate("2MiB", two)
      assert(one:fill(busy, 1) and busy:free())
      local _ <close> = assert(memory:allocate("4MiB", two))
      assert(sim:calls().cuMemUnmap == 1)
    end)
  end)

  it("is found after more frees than the simulator remembers", function()
    finds({ kind = "UseAfterFree", tag = "old" }, { seeds = 2 }, function(memory, one, two)
      local block = memory:allocate(1, one, "old")
      assert(two:fill(block, 1) and block:free())
      for _ = 1, 3000 do
        assert(memory:allocate(1, one):free())
      end
    end)
  end)
end)

describe("an access out of bounds", function()
  local function overrun(memory, _, _, sim)
    local block <close> = memory:allocate(256, nil, "small")
    local _ <close> = memory:allocate(256, nil, "neighbour")
    assert(sim:wrap(block.ptr + 250, 10):write("0123456789"))
  end

  it("is found inside the pool", function()
    finds({ kind = "OutOfBounds", tag = "small", offset = 256 }, { seeds = 1 }, overrun)
  end)

  it("passes on a simulator that is not strict", function()
    finds_nothing({ seeds = 1, strict = false }, overrun)
  end)

  it("is one finding under a guard, on either", function()
    for _, strict in ipairs { true, false } do
      finds({ kind = "OutOfBounds", tag = "small", offset = 256 },
        { seeds = 1, resource = guarded, strict = strict }, overrun)
    end
  end)
end)

describe("an uninitialized read", function()
  it("names the first byte that was never written", function()
    assert.matches("the read by the host .* which nothing has written since the allocation",
      finds({ kind = "UninitializedRead", tag = "half", offset = 3 }, {}, function(memory)
        local block <close> = memory:allocate(6, nil, "half")
        assert(block:write("abc") and block:read(3) and block:read())
      end))
  end)

  it("is not hidden by the memory's last owner, or by a guard's junk", function()
    for _, resource in ipairs { R.pool, guarded } do
      finds({ kind = "UninitializedRead", tag = "new" }, { resource = resource }, function(memory)
        local old = memory:allocate(1)
        assert(old:write("x") and old:free())
        local new <close> = memory:allocate(1, nil, "new")
        new:read()
      end)
    end
  end)

  it("is not a copy of unwritten bytes, but the read of where they land", function()
    local function copy_then_read(length)
      return function(memory, one)
        local from <close> = memory:allocate(8, one, "from")
        local to <close> = memory:allocate(8, one, "to")
        assert(one:fill(to, 0) and one:write(from, "12345") and one:copy(to, from))
        assert(to:read(length))
      end
    end
    finds_nothing({}, copy_then_read(5))
    assert.matches("from block 'from'",
      finds({ kind = "UninitializedRead", tag = "to", offset = 5 }, {}, copy_then_read(6)))
  end)
end)
