local gpumem = require "gpumem"
local support = require "spec.support"

local R, fails, raises = gpumem.resource, support.fails, support.raises
local MiB, GiB = 1 << 20, 1 << 30

local function used_bytes(sim)
  local info = sim:info()
  return info.total_bytes - info.free_bytes
end

describe("the pool", function()
  local sim

  before_each(function()
    sim = assert(gpumem.simulator())
  end)

  it("gives its whole limit to one block", function()
    local pool <close> = R.pool(sim, { limit = "64MiB" })
    local block <close> = assert(pool:allocate("64MiB"))
    assert.equal(64 * MiB, block.bytes)
    assert.equal("OutOfMemory: 1 B asked, with 64 MiB live and 64 MiB reserved under a limit of "
      .. "64 MiB", fails("OutOfMemory", pool:allocate(1)))
  end)

  it("rounds its limit up to a page", function()
    local pool <close> = R.pool(sim, { limit = 1 })
    local _ <close> = assert(pool:allocate("2MiB"))
    fails("OutOfMemory", pool:allocate(1))
  end)

  it("picks its page from the limit or the card", function()
    for limit, page in pairs { [GiB] = 2, [8 * GiB - 1] = 2, [8 * GiB] = 8, [900 * GiB] = 8 } do
      local pool <close> = R.pool(sim, { limit = limit })
      local _ <close> = assert(pool:allocate(1))
      assert.equal(page * MiB, pool:stats().reserved_bytes)
    end
  end)

  it("picks its page from what is free whenever it starts from nothing, unless told", function()
    local pool <close> = R.pool(sim)
    local told <close> = R.pool(sim, { page_size = "8MiB" })
    local function page_of(memory)
      assert(memory:trim())
      local _ <close> = assert(memory:allocate(1))
      return memory:stats().reserved_bytes
    end
    local ballast = assert(R.direct(sim):allocate(sim:info().free_bytes - 7 * GiB))
    assert.same({ 2 * MiB, 8 * MiB }, { page_of(pool), page_of(told) })
    assert(ballast:free())
    assert.equal(8 * MiB, page_of(pool))
  end)

  it("takes a page size that the driver can map, and no other", function()
    local pool <close> = assert(R.pool(sim, { page_size = "32MiB" }))
    local _ <close> = assert(pool:allocate(1))
    assert.equal(32 * MiB, pool:stats().reserved_bytes)
    for _, size in ipairs { "3MiB", "1MiB", "2GiB" } do
      assert.matches("power of two", fails("InvalidArgument", R.pool(sim, { page_size = size })))
      fails("InvalidArgument", R.pool(sim, { page_size = size, memory = "pinned" }))
    end
    raises("unknown option 'limt'; the options are limit, page_size", R.pool, sim, { limt = 1 })
  end)

  it("meets one large request after frees on two streams near the limit", function()
    local pool <close> = R.pool(sim, { limit = "64MiB" })
    local a = assert(pool:allocate("30MiB", sim:stream()))
    local b = assert(pool:allocate("33MiB", sim:stream()))
    assert(a:free() and b:free())
    local whole <close> = assert(pool:try_allocate("64MiB", sim:stream()))
    assert.equal(a.ptr, whole.ptr)
  end)

  it("moves idle pages to a request that no gap can hold", function()
    local card = gpumem.simulator { memory = "64MiB" }
    local pool <close> = R.pool(card)
    local blocks = {}
    for i = 1, 16 do
      blocks[i] = assert(pool:allocate("4MiB"))
      assert(blocks[i]:write(("block %d"):format(i)))
    end
    for i = 1, 16, 2 do
      assert(blocks[i]:free())
    end
    local large <close> = assert(pool:try_allocate("32MiB"))
    assert(large:write("end", 32 * MiB - 3))
    assert.equal(16, card:calls().cuMemUnmap)
    for i = 2, 16, 2 do
      assert.matches(("^block %d"):format(i), blocks[i]:read(8))
      assert(blocks[i]:free())
    end
  end)

  it("reserves more address space when growing sizes use it up", function()
    local pool <close> = R.pool(sim, { limit = "256MiB" })
    -- A pin behind each block keeps its addresses from serving the next, larger one.
    local first = assert(pool:try_allocate("200MiB"))
    local pin <close> = assert(pool:try_allocate("2MiB"))
    assert(first:free() and pool:trim())
    local second = assert(pool:try_allocate("202MiB"))
    local other_pin <close> = assert(pool:try_allocate("2MiB"))
    assert(second:free())
    assert.same({ first.ptr + first.bytes, second.ptr + second.bytes }, { pin.ptr, other_pin.ptr })
    assert.equal(1, sim:calls().cuMemAddressReserve)
    local third <close> = assert(pool:try_allocate("204MiB"))
    assert(third:write("x", third.bytes - 1))
    assert.equal(2, sim:calls().cuMemAddressReserve)
  end)

  it("makes no driver call once it is warm, and unmaps nothing without pressure", function()
    local pool <close> = R.pool(sim)
    local stream <close> = sim:stream()
    local function churn()
      for i = 1, 200 do
        local _ <close> = assert(pool:allocate(i * 99991, stream))
        local _ <close> = assert(pool:allocate(i, stream))
      end
    end
    assert.is_nil(support.calls_during(sim, churn).cuMemUnmap)
    assert.same({}, support.calls_during(sim, churn))
  end)

  it("records an event only when another stream takes the memory", function()
    local pool <close> = R.pool(sim)
    local first <close> = sim:stream()
    local second <close> = sim:stream()
    local block = assert(pool:allocate("1MiB", first))
    assert.same({}, support.calls_during(sim, function() block:free() end))
    local calls = support.calls_during(sim, function()
      local a <close> = assert(pool:allocate("512KiB", second))
      local _ <close> = assert(pool:allocate("512KiB", second))
      assert.equal(block.ptr, a.ptr)
    end)
    assert.same({ 1, 1 }, { calls.cuEventRecord, calls.cuStreamWaitEvent })
    assert.is_nil(calls.cuEventSynchronize)
  end)

  it("keeps streams that reuse their own memory independent", function()
    local pool <close> = R.pool(sim)
    local streams = { sim:stream(), sim:stream() }
    local function round(first, second)
      local a = assert(pool:allocate("1MiB", streams[first]))
      local b = assert(pool:allocate("1MiB", streams[second]))
      assert(a:free() and b:free())
    end
    round(1, 2)
    assert.same({}, support.calls_during(sim, function()
      round(2, 1)
      round(1, 2)
    end))
  end)

  it("holds flat memory and no dead stream in a loop of new streams", function()
    local pool <close> = R.pool(sim)
    for _ = 1, 300 do
      local stream <close> = sim:stream()
      assert(assert(pool:allocate("5MiB", stream)):free())
    end
    assert.equal(8 * MiB, pool:stats().peak_reserved_bytes)
    assert.equal(299, sim:calls().cuStreamDestroy)
  end)

  it("never fails a loop that drops its blocks and does not collect", function()
    local pool <close> = R.pool(sim, { limit = "8MiB" })
    collectgarbage("stop")
    finally(function() collectgarbage("restart") end)
    for _ = 1, 40 do
      assert(pool:allocate("1MiB"))
    end
    assert.equal(32, pool:stats().collected_blocks)
    fails("OutOfMemory", pool:try_allocate("1MiB"))
  end)

  it("gets the card back from a pool that was dropped", function()
    local card = gpumem.simulator { memory = "16MiB" }
    collectgarbage("stop")
    finally(function() collectgarbage("restart") end)
    assert(R.pool(card):allocate("16MiB"):free())
    local block <close> = assert(R.direct(card):allocate("16MiB"))
    assert.equal("live", block.state)
  end)

  it("trims down to the pages under live blocks", function()
    local pool <close> = R.pool(sim, { page_size = "2MiB" })
    local large, small = assert(pool:allocate("20MiB")), assert(pool:allocate(1))
    assert(small:write("!") and large:free() and pool:trim())
    assert.same({ 2 * MiB, 2 * MiB, "!" },
      { pool:stats().reserved_bytes, used_bytes(sim), small:read() })
    assert(small:free() and pool:trim())
    assert.same({ 0, 0 }, { pool:stats().reserved_bytes, used_bytes(sim) })
  end)

  it("gives everything back when it is closed, though freed blocks are still referenced", function()
    local pool = R.pool(sim)
    local block = assert(pool:allocate("20MiB"))
    assert(block:free() and pool:close())
    assert.same({ 0, "freed" }, { used_bytes(sim), block.state })
  end)

  for call, after in pairs { cuMemCreate = 2, cuMemMap = 2, cuMemSetAccess = 0 } do
    it("rolls an allocation back when " .. call .. " fails halfway", function()
      local pool <close> = R.pool(sim, { page_size = "2MiB" })
      local _ <close> = assert(pool:allocate(1))
      local before = pool:stats()
      before.failures = 1
      assert(sim:inject { call = call, after = after, error = "UNKNOWN" })
      assert.matches(call, fails("Driver", pool:allocate("10MiB")))
      assert.same(before, pool:stats())
      assert.equal(2 * MiB, used_bytes(sim))
      local block <close> = assert(pool:allocate("10MiB"))
      assert(block:write("x", 10 * MiB - 1))
    end)
  end

  for _, call in ipairs { "cuMemUnmap", "cuMemRelease", "cuMemAddressFree" } do
    it("tries a failed " .. call .. " again at the next trim, or at close", function()
      local pool = R.pool(sim)
      assert(pool:allocate("20MiB"):free())
      assert(sim:inject { call = call, error = "UNKNOWN" })
      fails("Driver", pool:trim())
      assert.equal(used_bytes(sim), pool:stats().reserved_bytes)
      assert(pool:trim())
      assert.equal(0, used_bytes(sim))

      assert(pool:allocate("20MiB"):free())
      assert(sim:inject { call = call, error = "UNKNOWN" })
      pool:close()
      assert.equal(0, used_bytes(sim))
      assert.matches(call, fails("Driver", sim:synchronize()))
    end)
  end

  it("without virtual memory, grows by segments and gives idle ones up under pressure", function()
    local card = gpumem._internal.test_device { memory = "100MiB" }
    local pool <close> = R.pool(card)
    local a, b = assert(pool:allocate("40MiB")), assert(pool:allocate("40MiB"))
    assert(a:free() and b:free())
    local _ <close> = assert(pool:try_allocate("90MiB"))
    local calls = card:calls()
    assert.same({ 2, 90 * MiB }, { calls.cuMemFree, pool:stats().reserved_bytes })
    assert.is_nil(calls.cuMemMap)
  end)
end)
