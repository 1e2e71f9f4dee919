-- A crowd of other streams must not hide a race. spec/c/growth_test.c holds what it costs.

local gpumem = require "gpumem"
local sim_support = require "spec.sim.support"
local support = require "spec.support"

local R = gpumem.resource

-- `one` fills a block and then takes part in a crowd, after which `two` fills it with no wait.
local function finds_the_race_across(resource, count, take_part)
  local options = { seeds = 3, resource = resource }
  sim_support.finds({ kind = "Race", tag = "contested" }, options, function(memory, one, two, sim)
    local contested <close> = memory:allocate(16, one, "contested")
    local shared <close> = memory:allocate(16, two)
    assert(two:fill(shared, 0) and sim:synchronize() and one:fill(contested, 1))
    take_part(one, memory, shared)
    for _ = 1, count do
      local stream <close> = sim:stream()
      take_part(stream, memory, shared)
    end
    assert(two:fill(contested, 2) and sim:synchronize())
  end)
end

describe("a race is found", function()
  it("after 200 streams have freed blocks of an async resource", function()
    finds_the_race_across(R.async, 200, function(stream, memory)
      assert(memory:allocate(16, stream):free() and stream:delay(0))
    end)
  end)

  it("after 3,000 streams have read one block", function()
    finds_the_race_across(R.pool, 3000, function(stream, _, shared)
      assert(stream:use({ read = { shared } }, function() return stream:delay(0) end))
    end)
  end)
end)

describe("a reap of an async resource", function()
  it("waits for the free on each of 300 streams", function()
    sim_support.finds_nothing({ seeds = 3, resource = R.async }, function(memory, one, _, sim)
      local results <close> = memory:allocate(300, one)
      for i = 0, 299 do
        local stream <close> = sim:stream()
        assert(stream:fill(results:slice(i, 1), 7) and memory:allocate(16, stream):free())
      end
      assert(memory:reap_pending())
      assert.equal(("\7"):rep(300), results:read())
    end)
  end)
end)

describe("a block that 300 streams have read", function()
  local function read_by_a_crowd(sim, block, after_each)
    for _ = 1, 300 do
      local stream <close> = sim:stream()
      assert(stream:use({ read = { block } }, function() return stream:delay(0) end))
      after_each(stream)
    end
  end

  it("lets go of those that the program has waited for", function()
    local sim <close> = gpumem.simulator()
    local block <close> = R.pool(sim):allocate(1)
    read_by_a_crowd(sim, block, function(stream) assert(stream:synchronize()) end)
    assert.is_true(sim:calls().cuStreamDestroy > 250)
  end)

  it("makes the host wait for each of them once, however often it reads", function()
    local sim <close> = gpumem.simulator()
    local block <close> = R.pool(sim):allocate(1)
    assert(block:write "x")
    read_by_a_crowd(sim, block, function() end)
    local calls = support.calls_during(sim, function()
      for _ = 1, 10 do
        assert.equal("x", block:read())
      end
    end)
    assert.equal(300, calls.cuStreamWaitEvent)
  end)
end)

describe("a new stream", function()
  it("has no work for its first allocation to wait for, after any number of closed ones", function()
    local findings = sim_support.run({ resource = R.async }, function(memory, one, _, sim)
      for _ = 1, 20000 do
        local stream <close> = sim:stream()
        assert(stream:delay(0))
      end
      local block <close> = memory:allocate(16, sim:stream())
      assert(one:fill(block, 1) and one:synchronize())
    end)
    assert.equal(0, #findings)
    assert.is_true(findings.omitted > 0, "the simulator does not say that it forgot some streams")
  end)
end)

describe("streams that write one block in turn", function()
  it("each wait for the last writer, not for all of them", function()
    local sim <close> = gpumem.simulator()
    local memory <close> = R.pool(sim)
    local block <close> = memory:allocate(1)
    local calls = support.calls_during(sim, function()
      for i = 1, 250 do
        local stream <close> = sim:stream()
        assert(stream:use({ write = { block } }, function() return stream:fill(block, i) end))
      end
    end)
    assert.is_true(calls.cuStreamWaitEvent < 3 * 250, calls.cuStreamWaitEvent)
    assert.equal(250, block:read():byte())
    assert.same({}, sim:findings())
  end)
end)
