local gpumem = require "gpumem"
local support = require "spec.support"

local R, fails, raises = gpumem.resource, support.fails, support.raises

describe("a budget", function()
  local device

  before_each(function()
    device = support.device()
  end)

  it("allows an exact fit, and says what is left when it refuses", function()
    local budget <close> = R.budget(R.pool(device), "256MiB")
    local _ <close> = assert(budget:allocate("4MiB"))
    assert.equal("OutOfBudget: 1 GiB asked, 252 MiB of 256 MiB left",
      fails("OutOfBudget", budget:allocate("1GiB")))
    assert.matches("(1 B short)", fails("OutOfBudget", budget:allocate((252 << 20) + 1)), 1, true)
    local _ <close> = assert(budget:allocate("252MiB"))
    fails("OutOfBudget", budget:allocate(1))
  end)

  it("reaps once before it refuses", function()
    local sink = gpumem.sink.memory()
    local budget <close> = R.budget(R.logging(R.async(device), sink), 1000)
    assert(budget:allocate(1000):free())
    assert.equal(1000, budget:bytes_outstanding())
    local _ <close> = assert(budget:try_allocate(1000))
    local actions = {}
    for i, record in ipairs(sink:snapshot()) do
      actions[i] = record.action
    end
    assert.same({ "allocate", "deallocate", "reap_pending", "allocate" }, actions)
  end)

  it("is charged for its own blocks alone, whoever reaps them", function()
    local inner <close> = R.async(device)
    local one <close> = R.budget(inner, 100)
    local two <close> = R.budget(inner, 100)
    local _ <close> = assert(inner:allocate(5000))
    local _ <close> = assert(two:allocate(70))
    assert(one:allocate(100):free())
    assert.same({ 100, 70, 5170 },
      { one:bytes_outstanding(), two:bytes_outstanding(), inner:bytes_outstanding() })
    assert(inner:reap_pending())
    assert.same({ 0, 70 }, { one:bytes_outstanding(), two:bytes_outstanding() })
    assert.same({ 0, 1, 2 }, { #one:live(), #two:live(), #inner:live() })
  end)

  it("hands its pending bytes down when it is closed", function()
    local inner <close> = R.async(device)
    local budget = R.budget(inner, 100)
    assert(budget:allocate(100):free() and budget:close())
    assert.equal(100, inner:bytes_outstanding())
    assert(inner:reap_pending())
    assert.equal(0, inner:bytes_outstanding())
  end)

  it("charges nothing when the inner resource refuses", function()
    local budget <close> = R.budget(R.faulty(R.pool(device), { every = 2 }), 10)
    assert(budget:allocate(10):free())
    fails("OutOfMemory", budget:try_allocate(10))
    assert(budget:try_allocate(10):free())
  end)

  it("is never overdrawn by racing threads", function()
    local budget <close> = R.budget(R.direct(device), 3000)
    local threads = {}
    for i = 1, 6 do
      threads[i] = gpumem.thread(function(shared)
        for _ = 1, 300 do
          local _ <close> = shared:try_allocate(1000)
        end
      end, budget)
    end
    for _, thread in ipairs(threads) do
      assert(thread:join())
    end
    local stats = budget:stats()
    assert.is_true(stats.peak_live_bytes <= 3000)
    assert.same({ 1800, 0 }, { stats.allocations + stats.failures, budget:bytes_outstanding() })
  end)

  it("needs a resource and a size", function()
    raises("limit must be a size, not nil", R.budget, R.pool(device))
    raises("gpumem.resource expected, got gpumem.device", R.budget, device, 1)
  end)

  it("cannot be stacked without end", function()
    raises("at most 64 high", function()
      local memory = R.pool(device)
      for _ = 1, 64 do
        memory = R.budget(memory, 1)
      end
    end)
  end)
end)
