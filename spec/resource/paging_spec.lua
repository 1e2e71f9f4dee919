-- The pool grants access to a run of pages in one call, so each page must be usable afterwards on
-- any device. pool_calls_spec.lua counts the calls.

local gpumem = require "gpumem"
local helpers = require "spec.kernel.helpers"
local support = require "spec.support"

local PAGE = 2 << 20

describe("fills, kernels and reads reach each page of a pool's block", function()
  local device, stream, pool

  local function take(pages)
    return assert(pool:allocate(pages * PAGE, stream))
  end

  local function check_pages(block)
    local add <close> = helpers.add_kernel(device)
    assert(stream:fill(block, 1))
    for page = 0, block.bytes // PAGE - 1 do
      assert(stream:launch(add, {}, 1, page, (assert(block:slice(page * PAGE, 4)))))
    end
    for page = 0, block.bytes // PAGE - 1 do
      assert.same({ 0x01010101 + page, 0x01010101 },
        helpers.read_words(assert(block:slice(page * PAGE, 8))))
    end
    assert(block:free())
  end

  before_each(function()
    device = support.device()
    stream = assert(device:stream())
    pool = assert(gpumem.resource.pool(device, { limit = 8 * PAGE, page_size = PAGE }))
  end)

  after_each(function()
    assert(pool:close())
    assert.same({}, device:findings())
  end)

  it("when all are new", function()
    check_pages(take(8))
  end)

  it("when new ones lie on both sides of those that were there", function()
    local before, middle, after = take(3), take(2), take(3)
    assert(before:free() and after:free() and pool:trim() and middle:free())
    assert.equal(2 * PAGE, pool:stats().reserved_bytes)
    check_pages(take(8))
  end)

  it("when they have moved from between live blocks, which keep their contents", function()
    local blocks = {}
    for i = 1, 8 do
      blocks[i] = take(1)
      assert(stream:fill(blocks[i], i))
    end
    for i = 1, 8, 2 do
      assert(blocks[i]:free())
    end
    check_pages(take(4))
    for i = 2, 8, 2 do
      assert.is_true(blocks[i]:read() == string.char(i):rep(PAGE))
      assert(blocks[i]:free())
    end
  end)
end)
