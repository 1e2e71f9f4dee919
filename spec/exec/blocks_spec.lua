local gpumem = require "gpumem"
local helpers = require "spec.exec.helpers"
local support = require "spec.support"

local fails, words, blank, U32 = helpers.fails, helpers.words, helpers.blank, helpers.U32

describe("between blocks and storage,", function()
  local device, memory, exec, shift, stream

  before_each(function()
    device = support.device()
    memory = gpumem.resource.pool(device)
    exec = assert(gpumem.executor(device, { resource = memory }))
    shift, stream = helpers.shifter(device), assert(device:stream())
  end)

  after_each(function()
    assert.is_true(exec:close())
    assert.same({}, device:findings())
  end)

  it("adopting follows all the work that named the block", function()
    local block, other = assert(memory:allocate(8, stream)), assert(device:stream())
    assert(other:wait(stream:record()) and other:delay(5) and stream:delay(5))
    assert(stream:write(block:slice(0, 4), string.pack("I4", 1)))
    assert(other:write(block:slice(4, 4), string.pack("I4", 2)))
    local x, y = assert(exec:adopt(block, U32)), blank(exec, 2)
    assert.equal("ready", x:state())
    assert(shift(exec, x, y, 10))
    assert.same({ { 1, 2 }, { 11, 12 } }, { x:read(), y:read() })
  end)

  it("the memory goes when both have let go, in either order", function()
    for _, block_first in ipairs { true, false } do
      local block = assert(memory:allocate(4, stream))
      local x = assert(exec:adopt(block, U32))
      assert(shift(exec, nil, x, 3) and exec:flush())
      if block_first then
        assert(block:free())
        assert.same({ 3 }, x:read())
      else
        assert(x:close())
        assert.equal(string.pack("I4", 3), block:read())
      end
      assert.equal(4, memory:stats().live_bytes)
      assert(block:close() and x:close())
      assert.equal(0, memory:stats().live_bytes)
    end
  end)

  it("a block that was adopted and dropped is no leak", function()
    assert(exec:adopt(memory:allocate(4)))
    collectgarbage()
    assert.same({ 0, 0 }, { memory:stats().live_blocks, memory:stats().collected_blocks })
  end)

  it("the block of storage sees its work, and storage sees the block's finished uses", function()
    local x, y = blank(exec, 2), blank(exec, 2)
    assert(shift(exec, nil, x, 7))
    local tail = assert(x:view { offset = 4 }:block())
    assert.same({ 4, "storage", string.pack("I4", 7) }, { tail.bytes, tail.tag, tail:read() })
    assert(stream:use({ write = { tail } }, function()
      assert(stream:delay(5) and stream:write(tail, string.pack("I4", 8)))
    end))
    assert(shift(exec, x, y, 1))
    assert.same({ { 7, 8 }, { 8, 9 } }, { x:read(), y:read() })
    assert(tail:free())
    assert.same({ 7, 8 }, x:read())
  end)

  it("the block of ready storage may be used on any stream at once", function()
    local copy = assert(memory:allocate(4, stream))
    assert(exec.stream:delay(5))
    local block = assert(words(exec, { 5 }):block())
    assert(stream:copy(copy, block))
    assert.equal(string.pack("I4", 5), copy:read())
  end)

  it("the same bytes are never two storages", function()
    local block = assert(memory:allocate(16))
    local low, high = exec:adopt(block:slice(0, 8)), exec:adopt(block:slice(8, 8))
    assert.same({ false, true }, { low:same_as(high), high:same_as(exec:adopt(block:slice(12))) })
    fails("InvalidArgument", "is storage already", exec:adopt(block))
    local x = blank(exec, 1)
    local under = assert(x:block())
    assert(under:write(string.pack("I4", 4)))
    assert.is_true(exec:adopt(under, U32):same_as(x))
    assert.same({ 4 }, x:read())
  end)

  it("a write to the block of storage does not overtake its recorded readers", function()
    local x, y = words(exec, { 1 }), blank(exec, 1)
    assert(shift(exec, x, y, 1))
    assert(x:block():write(string.pack("I4", 100)))
    assert.same({ { 100 }, { 2 } }, { x:read(), y:read() })
  end)

  it("storage that was dropped has no say in adopting its block", function()
    local block = assert(memory:allocate(8))
    assert(block:write(string.pack("I4I4", 1, 2)))
    for _, leave_garbage in ipairs {
      function() assert(exec:adopt(block:slice(0, 4))) end,
      function() assert(exec:adopt(block):reuse()) end,
      function() assert(exec:capture(function() assert(exec:adopt(block)) end)):close() end,
      function()
        local x = assert(exec:adopt(block))
        assert(exec:capture(function() assert(x:fill(0)) end))
      end,
    } do
      for count = 1, 2 do
        leave_garbage()
        assert.same({ 1 }, assert(exec:adopt(block, { dtype = "u32", shape = count })):read(1))
        collectgarbage()
      end
    end
  end)

  it("wrapped memory that is freed under recorded work fails it, on cpu too", function()
    local cpu = assert(gpumem.device "cpu")
    local native <close> = assert(gpumem.executor(cpu))
    local owned = assert(gpumem.resource.direct(cpu):allocate "4MiB")
    local y = assert(native:silu(assert(native:adopt(cpu:wrap(owned.ptr, 64)))))
    assert(owned:free())
    fails("InvalidArgument", "not in the device's memory", y:read())
    assert.equal("failed", y:state())
  end)

  it("the host's own memory stays the host's", function()
    local owned <close> = assert(memory:allocate(4))
    local x = assert(exec:adopt(device:wrap(owned.ptr, 4), U32))
    collectgarbage()
    assert(shift(exec, nil, x, 6) and exec:synchronize() and x:close())
    assert.equal(string.pack("I4", 6), owned:read())
  end)

  it("what does not fit is refused", function()
    local block = assert(memory:allocate(8))
    fails("InvalidArgument", "do not fit", exec:adopt(block, { shape = 3 }))
    fails("InvalidArgument", "multiple of 4", exec:adopt(block:slice(1, 4)))
    fails("InvalidArgument", "another device's",
      exec:adopt(gpumem.resource.pool(gpumem.simulator()):allocate(4)))
    fails("InvalidArgument", "empty storage has no block", exec:storage(0):block())
    block:free()
    support.fails("UseAfterFree", exec:adopt(block))
  end)
end)
