-- Random programs beside a model that decides happens-before by brute force.

local gpumem = require "gpumem"
local sim_support = require "spec.sim.support"

local R = gpumem.resource
local STREAMS, BYTES = 3, 12

local function merge(into, from)
  for operation in pairs(from) do
    into[operation] = true
  end
  return into
end

-- Queues random fills, waits and synchronizes. Gives whether two fills overlap unordered, and the
-- contents that the block must have if none do.
local function random_program(sim, block)
  local streams, before, host = {}, {}, {}
  for i = 1, STREAMS do
    streams[i], before[i] = sim:stream(), {}
  end
  local fills, events, races, contents = {}, {}, false, {}
  for step = 1, 16 do
    local i, roll = math.random(STREAMS), math.random(10)
    merge(before[i], host)
    if roll <= 3 then
      local fill = { first = math.random(BYTES) }
      fill.last = math.random(fill.first, math.min(BYTES, fill.first + 4))
      assert(streams[i]:fill(block:slice(fill.first - 1, fill.last - fill.first + 1), step))
      for _, other in ipairs(fills) do
        local overlaps = other.first <= fill.last and fill.first <= other.last
        races = races or overlaps and not before[i][other]
      end
      for at = fill.first, fill.last do
        contents[at] = step
      end
      fills[#fills + 1], before[i][fill] = fill, true
    elseif roll <= 6 or #events == 0 then
      events[#events + 1] = { handle = streams[i]:record(), before = merge({}, before[i]) }
    else
      local event = events[math.random(#events)]
      assert(roll == 10 and event.handle:synchronize() or streams[i]:wait(event.handle))
      merge(roll == 10 and host or before[i], event.before)
    end
  end
  return races, contents
end

describe("the race check", function()
  it("agrees with the model on a thousand random programs", function()
    local racy = 0
    for seed = 1, 1000 do
      math.randomseed(seed)
      local findings, races = sim_support.run({ seed = seed }, function(memory, _, _, sim)
        local block <close> = memory:allocate(BYTES)
        local races, contents = random_program(sim, block)
        assert(sim:synchronize())
        for at, byte in pairs(contents) do
          assert(races or block:read(1, at - 1):byte() == byte, "seed " .. seed)
        end
        return races
      end)
      assert.equal(races, #findings > 0, "seed " .. seed)
      racy = racy + (races and 1 or 0)
    end
    assert.is_true(racy > 200 and racy < 900)
  end)
end)

describe("a correct program that churns on four streams under pressure", function()
  local function churn(memory, sim)
    local streams, live = { sim:stream(), sim:stream(), sim:stream(), sim:stream() }, {}
    for step = 1, 120 do
      local slot, stream = math.random(10), streams[math.random(4)]
      local entry, roll = live[slot], math.random(20)
      if not entry then
        local block = memory:try_allocate(8 + math.random(1 << math.random(8, 22)), stream)
        live[slot] = block and { block = block, byte = step }
        assert(not block or stream:use({ write = { block } }, function()
          return stream:fill(block, step)
        end))
      elseif roll <= 8 then
        entry.byte = step
        assert(stream:use({ write = { entry.block } }, function()
          return stream:fill(entry.block, step)
        end))
      elseif roll <= 10 then
        assert(entry.block:read(8, entry.block.bytes - 8) == string.char(entry.byte):rep(8))
      elseif roll == 11 then
        assert(math.random(4) > 1 or memory:trim())
        streams[math.random(4)] = sim:stream()
      else
        live[slot] = nil
        assert(roll == 12 or entry.block:free())
      end
    end
  end

  for name, make in pairs {
    pool = function(sim) return R.pool(sim, { limit = "6MiB" }) end,
    ["budget(async)"] = function(sim) return R.budget(R.async(sim), "6MiB") end,
    ["guard(pool)"] = function(sim)
      return R.guard(R.pool(sim, { limit = "6MiB" }), { quarantine = "64KiB" })
    end,
  } do
    it("gives no finding over " .. name, function()
      for seed = 1, 100 do
        math.randomseed(seed)
        local sim <close> = gpumem.simulator { seed = seed }
        local memory <close> = make(sim)
        churn(memory, sim)
        collectgarbage()
        assert(memory:trim())
        assert.same({}, sim:findings(), "seed " .. seed)
      end
    end)
  end
end)
