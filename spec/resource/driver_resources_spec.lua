local gpumem = require "gpumem"
local support = require "spec.support"

local R, fails = gpumem.resource, support.fails
local MiB = 1 << 20

describe("async", function()
  it("keeps a freed block pending until it is reaped", function()
    local memory <close> = R.async(support.device())
    assert(memory:allocate(1000):free())
    assert.same({ 0, 1000, 1000 },
      { memory:stats().live_bytes, memory:stats().pending_bytes, memory:bytes_outstanding() })
    assert(memory:reap_pending())
    assert.equal(0, memory:bytes_outstanding())
  end)

  it("waits, retries and succeeds when frees are pending near the limit", function()
    local card = gpumem.simulator { memory = "64MiB" }
    local memory <close> = R.async(card)
    local stream <close> = card:stream()
    local block = assert(memory:allocate("60MiB", stream))
    assert(stream:delay(5) and stream:fill(block, 1) and block:free())
    assert(card:inject { call = "cuMemAllocFromPoolAsync" })
    local _ <close> = assert(memory:try_allocate("60MiB"))
    assert.equal(60 * MiB, memory:bytes_outstanding())
  end)

  it("keeps its driver pool across a synchronize", function()
    local sim = gpumem.simulator()
    local memory <close> = R.async(sim)
    assert(memory:allocate("8MiB"):free() and sim:synchronize())
    assert.equal(8 * MiB, memory:stats().reserved_bytes)
  end)

  it("keeps count of what many short-lived adaptors left pending", function()
    local memory <close> = R.async(gpumem.simulator())
    for _ = 1, 1000 do
      local budget <close> = R.budget(memory, 10)
      assert(budget:allocate(10):free())
    end
    assert.equal(10000, memory:bytes_outstanding())
    assert(memory:reap_pending())
    assert.equal(0, memory:bytes_outstanding())
  end)

  it("lets go of streams whose frees are over, though nobody reaps", function()
    local sim = gpumem.simulator()
    local memory <close> = R.async(sim)
    for _ = 1, 500 do
      local stream <close> = sim:stream()
      assert(memory:allocate(10, stream):free())
    end
    assert.equal(5000, memory:stats().pending_bytes)
    assert.is_true(sim:calls().cuStreamDestroy > 300)
    assert(memory:reap_pending())
    assert.same({ 0, 500 }, { memory:bytes_outstanding(), sim:calls().cuStreamDestroy })
  end)
end)

for name, call in pairs { direct = "cuMemFree", async = "cuMemFreeAsync" } do
  describe(name .. ", when the driver refuses a free", function()
    local sim, memory

    before_each(function()
      sim = gpumem.simulator()
      memory = R[name](sim)
      assert(sim:inject { call = call, error = "UNKNOWN" })
    end)

    it("keeps the bytes pending and tries again at trim", function()
      local block = assert(memory:allocate("1MiB"))
      assert.matches(call .. " gave CUDA_ERROR_UNKNOWN", fails("Driver", block:free()))
      assert.same({ "freed", MiB }, { block.state, memory:stats().pending_bytes })
      assert(memory:trim())
      assert.equal(0, memory:bytes_outstanding())
      assert.equal(sim:info().total_bytes, sim:info().free_bytes)
    end)

    it("reports a finalizer's failure at the next call, once", function()
      assert(memory:allocate("1MiB"))
      collectgarbage()
      assert.matches("an earlier release failed: " .. call, fails("Driver", memory:allocate(1)))
      assert(memory:allocate(1):free())
    end)

    it("reports the failure of a block that left its scope likewise", function()
      do
        local _ <close> = assert(memory:allocate("1MiB"))
      end
      fails("Driver", sim:synchronize())
      assert.is_true(sim:synchronize())
    end)
  end)
end
