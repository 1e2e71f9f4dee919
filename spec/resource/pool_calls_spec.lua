-- What the pool costs in driver calls. Every card here has pages of 2 MiB.

local gpumem = require "gpumem"
local support = require "spec.support"

local R = gpumem.resource
local PAGE = 2 << 20

describe("the pool's driver calls", function()
  local card, pool, held

  local function take(pages, stream)
    held[#held + 1] = assert(pool:try_allocate(pages * PAGE, stream))
    return held[#held]
  end

  --- How many pages `fn` asks for, unmaps and maps, and how often it grants access.
  local function paging(fn)
    local calls = support.calls_during(card, fn)
    return { calls.cuMemCreate or 0, calls.cuMemUnmap or 0, calls.cuMemMap or 0,
      calls.cuMemSetAccess or 0 }
  end

  --- Fills `pages` pages, and frees every second one, so that no gap holds two.
  local function leave_gaps(pages)
    for _ = 1, pages do
      take(1)
    end
    for i = 1, pages, 2 do
      assert(held[i]:free())
    end
  end

  before_each(function()
    card = assert(gpumem.simulator { memory = 128 * PAGE })
    pool, held = R.pool(card), {}
  end)

  after_each(function()
    assert.same({}, card:findings())
  end)

  it("grant access once for a block's new pages", function()
    assert.same({ 20, 0, 20, 1 }, paging(function() take(20) end))
  end)

  describe("for a block over pages that are partly present", function()
    before_each(function()
      local before, middle, after = take(3), take(2), take(3)
      assert(before:free() and after:free() and pool:trim() and middle:free())
    end)

    it("grant access once for each run that is missing", function()
      assert.same({ 6, 0, 6, 2 }, paging(function() take(8) end))
      assert(card:stream():fill(held[#held], 1) and card:synchronize())
    end)

    it("are all undone if the second grant fails", function()
      assert(card:inject { call = "cuMemSetAccess", after = 1, error = "UNKNOWN" })
      support.fails("Driver", pool:allocate(8 * PAGE))
      assert.same({ 2 * PAGE, 126 * PAGE }, { pool:stats().reserved_bytes, card:info().free_bytes })
      assert.same({ 6, 0, 6, 2 }, paging(function() take(8) end))
    end)
  end)

  it("ask a full card for a page once in 16 moves", function()
    leave_gaps(128)
    assert.same({ 2, 64, 64, 32 }, paging(function()
      for _ = 1, 32 do
        take(2)
      end
    end))
  end)

  describe("when a full card has room again", function()
    before_each(function()
      local ballast <close> = assert(R.direct(card):allocate(48 * PAGE))
      leave_gaps(80)
      assert.same({ 1, 2, 2, 1 }, paging(function() take(2) end))
      assert.equal("live", ballast.state)
    end)

    it("stop moving pages within 16 moves", function()
      for _ = 1, 15 do
        take(2)
      end
      assert.same({ 2, 0, 2, 1 }, paging(function() take(2) end))
    end)

    it("take new pages at once if the idle ones are too few", function()
      assert.same({ 40, 0, 40, 1 }, paging(function() take(40) end))
    end)
  end)

  --- Fills the card, and moves the pages of a hole to a block that is then freed.
  local function empty_a_hole(spare_pages, stream)
    local spare = take(spare_pages)
    take(1)
    local hole = take(10)
    take(115 - spare_pages)
    assert(spare:free() and hole:free())
    local block = take(12, stream)
    assert(stream:fill(block, 1) and block:free())
    return hole, block
  end

  it("move pages back to the best fit in a pool that has had almost none to spare", function()
    local hole = empty_a_hole(1, card:stream())
    assert.same({ 0, 10, 10, 1 }, paging(function() assert.equal(hole.ptr, take(10).ptr) end))
  end)

  describe("on a full card, when the tightest hole has lost its pages", function()
    local moved_to, first_stream

    before_each(function()
      first_stream = card:stream()
      moved_to = select(2, empty_a_hole(2, first_stream))
    end)

    it("are none, since the block goes where the pages are", function()
      assert.same({}, support.calls_during(card, function()
        assert.equal(moved_to.ptr, take(10, first_stream).ptr)
      end))
    end)

    it("order another stream after the work that is queued there", function()
      local stream = card:stream()
      local calls = support.calls_during(card, function() take(10, stream) end)
      assert.same({ moved_to.ptr, 1 }, { held[#held].ptr, calls.cuStreamWaitEvent })
      assert(stream:fill(held[#held], 2) and card:synchronize())
      assert.equal("\2", held[#held]:read(1))
    end)
  end)
end)
