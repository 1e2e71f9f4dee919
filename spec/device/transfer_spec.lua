-- Copies between kinds of memory, copies of rows, prefetches and priorities, on any device.

local gpumem = require "gpumem"
local support = require "spec.support"

local R, fails, raises = gpumem.resource, support.fails, support.raises
local KINDS = { "device", "pinned", "managed" }

describe("a stream", function()
  local device, stream, pools

  local function block_of(kind, text)
    local block = assert(pools[kind]:allocate(#text, stream, kind))
    assert(block:write(text))
    return block
  end

  local function contents(block)
    assert(stream:synchronize())
    return assert(block:read())
  end

  before_each(function()
    device = support.device(1)
    stream, pools = assert(device:stream()), {}
    for _, kind in ipairs(KINDS) do
      pools[kind] = assert(R.pool(device, { memory = kind }))
    end
  end)

  after_each(function()
    assert.same({}, device:findings())
    for _, pool in pairs(pools) do pool:close() end
  end)

  it("copies, fills and writes between all kinds of memory", function()
    for _, to in ipairs(KINDS) do
      for _, from in ipairs(KINDS) do
        local target <close> = block_of(to, "........")
        local source <close> = block_of(from, "abc")
        assert.same({ to, to }, { target.memory, target:slice(1).memory })
        assert(stream:copy(target, source))
        assert(stream:fill(target:slice(4, 2), ("-"):byte()))
        assert(stream:write(target:slice(7), "!"))
        assert.equal("abc.--.!", contents(target))
      end
    end
  end)

  it("copies rows as a plain model does, and refuses just the rows that overlap", function()
    math.randomseed(7)
    local random, refused = math.random, 0
    for _ = 1, 150 do
      local bytes = {}
      for i = 1, 64 do bytes[i] = string.char(random(0, 255)) end
      local target <close> = block_of(KINDS[random(3)], table.concat(bytes))
      local other <close> = block_of(KINDS[random(3)], table.concat(bytes))
      local source = random(2) == 1 and target or other
      local width, height, to, from = random(0, 4), random(0, 4), random(0, 20), random(0, 20)
      local rows = {
        width = width, height = height,
        to_pitch = width + random(0, 6), from_pitch = width + random(0, 6),
      }
      local wanted, is_read, overlaps = table.move(bytes, 1, 64, 1, {}), {}, false
      for i = 0, width * height - 1 do
        is_read[from + i // width * rows.from_pitch + i % width] = true
      end
      for i = 0, width * height - 1 do
        local at = to + i // width * rows.to_pitch + i % width
        overlaps = overlaps or source == target and is_read[at]
        wanted[at + 1] = bytes[from + i // width * rows.from_pitch + i % width + 1]
      end
      local _, _, kind = stream:copy_2d(target:slice(to), source:slice(from), rows)
      assert.equal(overlaps and "InvalidArgument" or nil, kind)
      assert.equal(table.concat(overlaps and bytes or wanted), contents(target))
      refused = refused + (overlaps and 1 or 0)
    end
    assert.is_true(refused > 5)
  end)

  it("refuses rows that do not fit, and changes nothing", function()
    local to <close>, from = block_of("device", "0123456789"), block_of("pinned", "abcdefghij")
    local function copy(rows) return stream:copy_2d(to, from, rows) end
    assert.matches("to_pitch",
      fails("InvalidArgument", copy { width = 4, height = 2, to_pitch = 3 }))
    fails("InvalidArgument", copy { width = 1, height = 1, from_pitch = "2GiB" })
    assert.matches("from_pitch of 7",
      fails("OutOfBounds", copy { width = 4, height = 2, from_pitch = 7 }))
    fails("OutOfBounds", copy { width = 2, height = math.maxinteger })
    raises("needs a width", copy, { height = 1 })
    raises("pitch", copy, { width = 1, height = 1, pitch = 1 })
    raises("height", copy, { width = 1, height = -1 })
    assert(copy { width = 4, height = 2, from_pitch = 6 })
    assert.equal("abcdghij89", contents(to))
    from:free()
  end)

  it("prefetches managed memory alone, which keeps its contents", function()
    local managed <close>, plain = block_of("managed", "moved"), block_of("device", "x")
    assert(stream:prefetch(managed, device))
    assert(stream:prefetch(managed:slice(1, 2), "host"))
    assert(stream:prefetch(managed))
    assert.equal("moved", contents(managed))
    assert.matches("is device memory", fails("InvalidArgument", stream:prefetch(plain, "host")))
    fails("StreamMisuse", stream:prefetch(managed, gpumem.simulator()))
    raises("a device or", stream.prefetch, stream, managed, "cpu")
    plain:free()
  end)

  it("has a priority within the device's range, and a handle", function()
    local urgent <close> = assert(device:stream { priority = -1000 })
    local lazy <close> = assert(device:stream { priority = 1000 })
    assert.is_true(urgent.priority < 0 and urgent.priority > -1000)
    assert.same({ 0, 0 }, { lazy.priority, stream.priority })
    assert.equal("userdata", type(urgent.handle))
    assert.not_equal(urgent.handle, lazy.handle)
    raises("priority", device.stream, device, { priority = 0.5 })
    raises("urgent", device.stream, device, { urgent = true })
  end)

  it("does not let the host have freed pinned memory that a queued copy still reads", function()
    local gathered <close> = assert(pools.device:allocate(20, stream))
    assert(stream:delay(20))
    for i = 0, 19 do
      local staged <close> = block_of("pinned", string.char(65 + i))
      assert(stream:copy(gathered:slice(i), staged))
    end
    assert.equal("ABCDEFGHIJKLMNOPQRST", contents(gathered))
  end)

  it("waits for that memory when the pool has no other", function()
    local small <close> = assert(R.pool(device, { memory = "pinned", limit = "2MiB" }))
    local gathered <close> = assert(pools.device:allocate(3, stream))
    for i = 0, 2 do
      local staged <close> = assert(small:allocate("2MiB", stream))
      assert(staged:write(string.char(65 + i)))
      assert(stream:copy(gathered:slice(i), staged:slice(0, 1)))
    end
    assert.equal("ABC", contents(gathered))
  end)

  it("is not needed to learn that a kind of memory is unknown or too large", function()
    raises("memory must be", R.pool, device, { memory = "host" })
    raises("memory must be", R.direct, device, { memory = 1 })
    assert.matches("on a host of", fails("OutOfMemory", pools.pinned:allocate("1PiB")))
    fails("OutOfMemory", R.direct(device, { memory = "managed" }):allocate("1PiB"))
  end)
end)
