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

  it("after 200 streams have read one block", function()
    finds_the_race_across(R.pool, 200, function(stream, _, shared)
      assert(stream:use({ read = { shared } }, function() return stream:delay(0) end))
    end)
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
