-- Blocks and Lua's collector: a freed block passes its finalizer on to a later one.

local gpumem = require "gpumem"
local support = require "spec.support"

local R = gpumem.resource

describe("dropped memory", function()
  local function collections_during(fn)
    local count, sentinel = 0, {}
    sentinel.__gc = function()
      count = count + 1
      setmetatable({}, fn and sentinel)
    end
    collectgarbage()
    setmetatable({}, sentinel)
    fn()
    fn = nil
    return count
  end

  it("is collected long before it fills the card, however large Lua's heap", function()
    local scene = ("x"):rep(64 << 20)
    local pool <close> = R.pool(gpumem.simulator { memory = "8GiB" })
    for _ = 1, 3000 do
      assert(pool:allocate "4MiB")
    end
    assert.is_true(pool:stats().peak_reserved_bytes < 2 << 30 and #scene > 0)
  end)

  it("includes simulators", function()
    local scene, alive = ("x"):rep(16 << 20), setmetatable({}, { __mode = "k" })
    for _ = 1, 2000 do
      alive[gpumem.simulator()] = true
    end
    local count = 0
    for _ in pairs(alive) do
      count = count + 1
    end
    assert.is_true(count < 1000 and #scene > 0, count)
  end)

  it("cures a refusal at a line that has been refused many times before", function()
    local scene, kept, answers = ("x"):rep(4 << 20), {}, ""
    local memory <close> = R.budget(R.pool(gpumem.simulator()), 1000)
    for i = 1, 40 do
      kept = i == 25 and {} or kept
      local block = memory:allocate(100)
      kept[#kept + 1], answers = block, answers .. (block and "y" or "-")
    end
    assert.equal("yyyyyyyyyy--------------yyyyyyyyyy------", answers, #scene)
  end)

  it("costs few collections where there is none", function()
    local scene, kept = ("x"):rep(64 << 20), {}
    local memory <close> = R.budget(R.pool(gpumem.simulator()), "8GiB")
    assert.is_true(collections_during(function()
      for i = 1, 6000 do
        kept[i] = memory:allocate "4MiB"
      end
    end) < 50 and #scene > 0)
    assert.same({ 2048, 2048 }, { #kept, memory:stats().live_blocks })
  end)
end)

describe("a resource that is short of memory", function()
  it("gets the idle pages of the device's other resources, but not their live ones", function()
    for _, make_other in ipairs { R.pool, R.async } do
      for _, make in ipairs { R.pool, R.async, R.direct } do
        local sim = gpumem.simulator { memory = "1GiB" }
        local other, memory = make_other(sim), make(sim)
        local kept <close> = assert(other:allocate "100MiB")
        assert(kept:write "kept")
        assert(other:allocate "800MiB"):free()
        local _ <close> = assert(memory:allocate "700MiB")
        support.fails("OutOfMemory", memory:allocate "300MiB")
        assert.same({ "kept", {} }, { kept:read(4), sim:findings() })
      end
    end
  end)
end)

for _, mode in ipairs { "generational", "incremental" } do
  describe("under the " .. mode .. " collector", function()
    local pool, former_mode

    before_each(function()
      former_mode = collectgarbage(mode)
      pool = R.pool(gpumem.device "cpu")
    end)

    after_each(function()
      pool:close()
      collectgarbage(former_mode)
    end)

    it("a dropped block is released though earlier, freed ones are still held", function()
      local held = {}
      for i = 1, 200 do
        held[i] = pool:allocate(1)
        held[i]:free()
        pool:allocate(2)
      end
      collectgarbage()
      assert.same({ 0, 200 }, { pool:stats().live_blocks, pool:stats().collected_blocks })
      assert.equal("freed", held[200].state)
    end)

    it("a block made after a finalizer freed another stays live", function()
      local made = {}
      for i = 1, 100 do
        setmetatable({ pool:allocate(1) }, { __gc = function(wrapper)
          wrapper[1]:free()
          made[i] = pool:allocate(2)
        end })
      end
      collectgarbage()
      collectgarbage()
      local stats = pool:stats()
      assert.same({ 100, 200, 0 }, { #made, stats.live_bytes, stats.collected_blocks })
    end)

    it("a finalizer that runs after its block's finds it freed", function()
      local state
      setmetatable({}, { __gc = function(wrapper) state = wrapper[1].state end })[1] =
        pool:allocate(1)
      collectgarbage()
      assert.equal("freed", state)
    end)

    it("exactly the dropped blocks are released, in any mix", function()
      math.randomseed(1)
      local held = {}
      for _ = 1, 5000 do
        local slot = math.random(math.random(150))
        if held[slot] and math.random(4) > 1 then
          assert(held[slot]:free())
        end
        held[slot] = math.random(3) > 1 and pool:allocate(1) or nil
      end
      collectgarbage()
      local count = 0
      for _, block in pairs(held) do
        count = count + 1
        assert.equal("live", block.state)
      end
      assert.equal(count, pool:stats().live_blocks)
    end)

    it("replacing a block makes no more garbage when many are live", function()
      local function garbage_with(live)
        local held = {}
        for i = 1, live do
          held[i] = pool:allocate(1)
        end
        collectgarbage()
        collectgarbage "stop"
        local before = collectgarbage "count"
        for i = 1, 1000 do
          held[i % live + 1]:free()
          held[i % live + 1] = pool:allocate(1)
        end
        local made = collectgarbage "count" - before
        collectgarbage "restart"
        return made
      end
      assert.near(garbage_with(1), garbage_with(1000), 2)
    end)

    it("refused requests do not grow the heap", function()
      local function heap_after_refusals()
        for i = 1, 5000 do
          assert(not pool:try_allocate(1 << 60))
          if i % 1000 == 0 then
            collectgarbage()
          end
        end
        collectgarbage()
        return collectgarbage "count"
      end
      assert.is_true(heap_after_refusals() + 20 > heap_after_refusals())
    end)

    it("a loop that allocates and frees does not grow the heap", function()
      local run = support.lua(([[
        local gpumem = require "gpumem"
        local pool = gpumem.resource.pool(gpumem.device "cpu")
        collectgarbage %q
        local most = 0
        for _ = 1, 100000 do
          pool:allocate(1):free()
          most = math.max(most, collectgarbage "count")
        end
        print(most)
      ]]):format(mode))
      assert.is_true(tonumber(run.stdout) < 500, run.stdout)
    end)
  end)
end
