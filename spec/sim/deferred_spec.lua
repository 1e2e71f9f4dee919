local gpumem = require "gpumem"
local run = require("spec.sim.support").run
local support = require "spec.support"

local R = gpumem.resource

-- Which of two unordered fills lands last, for each of eight blocks.
local function winners(seed)
  return select(2, run({ seed = seed }, function(memory, one, two, sim)
    local blocks, letters = {}, {}
    for i = 1, 8 do
      blocks[i] = memory:allocate(1)
      assert(one:write(blocks[i], "1") and two:write(blocks[i], "2"))
    end
    assert(sim:synchronize())
    for i, block in ipairs(blocks) do
      letters[i] = block:read()
    end
    return table.concat(letters)
  end))
end

describe("a simulator's streams", function()
  it("run unordered work in an order that the seed picks", function()
    local seen, count = {}, 0
    for seed = 1, 40 do
      local outcome = winners(seed)
      assert.equal(outcome, winners(seed))
      count, seen[outcome] = count + (seen[outcome] and 0 or 1), true
    end
    assert.is_true(count > 10)
  end)

  it("let a read that does not wait see old data on some seeds and new on others", function()
    local seen = {}
    for seed = 1, 30 do
      local _, value = run({ seed = seed }, function(memory, one)
        local block = memory:allocate(3)
        assert(block:write("old") and one:write(block, "new"))
        return block:read()
      end)
      seen[value] = true
    end
    assert.same({ old = true, new = true }, seen)
  end)

  it("run late, and finish for a loop of queries", function()
    run({}, function(memory, one)
      local block <close> = memory:allocate(1, one)
      for _ = 1, 3000 do
        assert(one:fill(block, 1))
      end
      local event, queries = one:record(), 0
      assert.same({ false, false }, { one:query(), event:query() })
      repeat queries = queries + 1 until event:query()
      assert.is_true(queries < 50)
    end)
  end)

  it("wait for an event as it was recorded, even once it and its stream are closed", function()
    for seed = 1, 20 do
      assert.same({ {}, "ok" }, { run({ seed = seed }, function(memory, one, two)
        local a <close> = memory:allocate(2, two)
        local b <close> = memory:allocate(2, two)
        assert(one:delay(1) and one:write(a, "ok"))
        local event = one:record()
        assert(two:wait(event) and event:close() and one:close() and two:copy(b, a))
        return b:read()
      end) })
    end
  end)

  it("tell the time only once both events have happened", function()
    local stream = gpumem.simulator():stream()
    local start = stream:record { timing = true }
    assert(stream:delay(3600000))
    local stop = stream:record { timing = true }
    support.fails("NotReady", stop:elapsed_since(start))
    assert(stream:synchronize())
    assert.equal(3600000, stop:elapsed_since(start))
  end)

  it("give reused memory fresh junk", function()
    local _, contents = run({}, function(memory)
      local old = memory:allocate(10000)
      assert(old:write(("x"):rep(10000)) and old:free())
      local new <close> = memory:allocate(10000)
      assert.equal(old.ptr, new.ptr)
      return new:read()
    end)
    assert.not_matches("xxxx", contents)
  end)

  for name in pairs { pool = true, async = true, direct = true } do
    it("hold flat host memory over " .. name .. ", though the host never waits", function()
      if support.sanitized then
        support.skip(pending, "sanitizer", "a sanitizer's own memory hides the figure")
      end
      local child = support.lua(([[
        local gpumem = require "gpumem"
        local sim = gpumem.simulator()
        local memory = gpumem.resource.%s(sim)
        local function resident()
          collectgarbage()
          return tonumber(io.open("/proc/self/status"):read("a"):match("VmRSS:%%s*(%%d+)"))
        end
        local function churn()
          for i = 1, 30000 do
            local stream <close> = sim:stream()
            local block <close> = assert(memory:allocate(1 + i * 7919 %% 5000, stream))
            assert(stream:fill(block, 1))
            if i %% 1000 == 0 then collectgarbage() end
          end
          return resident()
        end
        local warm = churn()
        print(churn() - warm, #sim:findings())
      ]]):format(name))
      local growth, findings = child.stdout:match("(%S+)%s+(%S+)")
      assert.is_true(tonumber(growth) < 2048, growth)
      assert.equal("0", findings)
    end)
  end

  it("keep at most a thousand findings, and count the rest", function()
    local sim = gpumem.simulator()
    local pool = R.pool(sim)
    for _ = 1, 1200 do
      local block <close> = pool:allocate(1)
      block:read()
    end
    local findings = sim:findings()
    assert.same({ 1000, 200 }, { #findings, findings.omitted })
    assert(sim:clear_findings())
    assert.same({}, sim:findings())
  end)
end)
