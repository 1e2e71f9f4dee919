local gpumem = require "gpumem"
local support = require "spec.support"

local R, fails, raises = gpumem.resource, support.fails, support.raises

describe("a block", function()
  local device, pool, block

  before_each(function()
    device = support.device()
    pool = R.pool(device)
    block = assert(pool:allocate(10, nil, "ten"))
    assert(block:write("0123456789"))
  end)

  after_each(function()
    block:close()
    pool:close()
    assert.same({}, device:findings())
  end)

  it("is read and written at offsets from 0", function()
    assert.is_true(block:write("a\0c", 4))
    assert.same({ "0123a\0c789", "012", "a\0", "789", "" },
      { block:read(), block:read(3), block:read(2, 4), block:read(nil, 7), block:read(0, 10) })
  end)

  it("refuses a range outside it, and stays as it was", function()
    assert.equal("OutOfBounds: 2 bytes at offset 9 do not fit in the 10 of block 'ten'",
      fails("OutOfBounds", block:write("ab", 9)))
    fails("OutOfBounds", block:read(11))
    fails("OutOfBounds", block:read(nil, 11))
    fails("OutOfBounds", block:read(math.maxinteger, math.maxinteger))
    fails("OutOfBounds", block:slice(4, 7))
    raises("offset must be a size", block.read, block, 1, -1)
    raises("string expected", block.write, block, 12)
    assert.equal("0123456789", block:read())
  end)

  it("has slices that share its bytes and own nothing", function()
    local middle = assert(block:slice(2, 6))
    local inner = assert(middle:slice(2, 2))
    assert(inner:write("xy"))
    assert.same({ "0123xy6789", "23xy67" }, { block:read(), middle:read() })
    assert.same({ block.ptr + 4, 2, 4, "ten", block.generation },
      { inner.ptr, inner.bytes, inner.align, inner.tag, inner.generation })
    fails("OutOfBounds", inner:write("abc"))
    fails("InvalidArgument", inner:free())
    fails("InvalidArgument", pool:deallocate(inner))
    assert(middle:close())
    assert.same({ "live", "xy" }, { block.state, inner:read() })
    assert(block:free())
    assert.equal("freed", inner.state)
  end)

  it("is not collected while a slice of it is held", function()
    local slice = assert(pool:allocate(4)):slice(1, 2)
    collectgarbage()
    assert(slice:write("ok"))
    assert.equal(0, pool:stats().collected_blocks)
  end)

  it("can wrap memory that someone else owns", function()
    local wrapped = assert(device:wrap(block.ptr + 1, 3))
    assert.equal("123", wrapped:read())
    fails("InvalidArgument", wrapped:free())
    fails("UseAfterFree", pool:deallocate(wrapped))
    assert(wrapped:close())
    assert.equal("0123456789", block:read())
    fails("InvalidArgument", device:wrap(0, 1))
    fails("InvalidArgument", device:wrap(math.maxinteger, 2))
    raises("ptr must be", device.wrap, device, "0x10", 1)
  end)

  it("has fields that cannot be set, and a hidden metatable", function()
    assert.has_error(function() block.bytes = 1 end)
    assert.is_nil(block.nothing)
    assert.equal("gpumem.block", getmetatable(block))
  end)
end)

describe("tracking a block's uses", function()
  local sim, pool, block, one, two

  local function waits(fn)
    return support.calls_during(sim, fn).cuStreamWaitEvent or 0
  end

  before_each(function()
    sim = gpumem.simulator()
    pool = R.pool(sim)
    block = assert(pool:allocate(64))
    one, two = sim:stream(), sim:stream()
  end)

  it("makes a first use wait for the allocation, except on the block's own stream", function()
    assert.equal(0, waits(function() pool:prepare_block_use(block, nil, "write") end))
    assert.equal(1, waits(function() pool:prepare_block_use(block, one, "read") end))
  end)

  it("makes a write wait for reads, and a read not", function()
    assert(pool:finish_block_use(block, nil, "write") and pool:record_block_use(block, one))
    assert.equal(1, waits(function() pool:prepare_block_use(block, two, "read") end))
    assert.equal(2, waits(function() pool:prepare_block_use(block, two, "write") end))
    assert.equal(2, waits(function() pool:prepare_block_use(block, two, "read_write") end))
  end)

  it("keeps one event for a stream's reads, and makes the free wait for each stream", function()
    for _ = 1, 100 do
      assert(pool:record_block_use(block, one) and pool:record_block_use(block, two))
    end
    assert.equal(2, sim:calls().cuEventCreate)
    assert.equal(2, waits(function() block:free() end))
  end)

  it("orders the collector's free after untracked work, but not an explicit one", function()
    assert(one:fill(assert(pool:allocate(64)), 1))
    assert.equal(1, waits(collectgarbage))
    assert(one:fill(block, 1))
    assert.equal(0, waits(function() block:free() end))
  end)

  it("does not hoard the streams that once used a block", function()
    for _ = 1, 300 do
      local stream <close> = sim:stream()
      assert(pool:record_block_use(block, stream))
    end
    assert.is_true(sim:calls().cuStreamDestroy > 250)
  end)

  it("takes blocks of resources stacked on it, and no others", function()
    local above <close> = assert(R.budget(pool, 100):allocate(1))
    assert.is_true(pool:prepare_block_use(above, one, "read"))
    fails("UseAfterFree", R.pool(sim):prepare_block_use(block, one, "read"))
    fails("StreamMisuse", pool:prepare_block_use(block, gpumem.simulator():stream(), "read"))
    raises("invalid option 'peek'", pool.prepare_block_use, pool, block, one, "peek")
  end)

  describe("with stream:use", function()
    it("gives the function's results, or true", function()
      assert.same({ 1, 2 }, { one:use({ read = { block } }, function() return 1, 2 end) })
      assert.is_true(one:use({}, function() end))
    end)

    it("finishes the uses even if the function raises or tries to yield", function()
      raises("oops", one.use, one, { write = { block } }, function() error("oops") end)
      raises("to yield", coroutine.wrap(two.use), two, { read = { block } }, coroutine.yield)
      assert.equal(2, waits(function() block:free() end))
    end)

    it("waits for the stream if it cannot record the end of a use", function()
      fails("Driver", two:use({ write = { block } }, function()
        assert(two:fill(block, 1) and sim:inject { call = "cuEventRecord", error = "UNKNOWN" })
      end))
      assert(block:free() and sim:synchronize())
      assert.same({}, sim:findings())
    end)

    it("finishes them even if a finalizer fails meanwhile", function()
      assert.is_true(one:use({ write = { block } }, function()
        assert(sim:inject { call = "cuMemFree", error = "UNKNOWN" })
        assert(R.direct(sim):allocate(1))
        collectgarbage()
      end))
      assert.equal(1, waits(function() block:free() end))
      fails("Driver", sim:synchronize())
    end)

    it("does not call the function on a freed block, and reports a free inside it", function()
      fails("UseAfterFree", one:use({ read = { block } }, function() block:free() end))
      fails("UseAfterFree", one:use({ read = { block } }, error))
    end)

    it("needs lists of blocks", function()
      raises("read must be a list of blocks", one.use, one, { read = block }, print)
      raises("holds a number", one.use, one, { write = { 1 } }, print)
      raises("unknown option 1", one.use, one, { block }, print)
    end)
  end)
end)
