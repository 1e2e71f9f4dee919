local gpumem = require "gpumem"
local helpers = require "spec.exec.helpers"
local support = require "spec.support"

local fails, words, blank = helpers.fails, helpers.words, helpers.blank

describe("storage", function()
  local device, exec

  before_each(function()
    device = support.device()
    exec = assert(gpumem.executor(device))
  end)

  after_each(function()
    assert.is_true(exec:close())
    assert.same({}, device:findings())
  end)

  it("describes itself", function()
    local x = assert(exec:upload({ 1, 2, 3, 4, 5, 6 }, { shape = { 2, 3 }, tag = "weights" }))
    assert.same({ "f32", { 2, 3 }, 24, "ready" }, { x.dtype, x.shape, x.byte_len, x:state() })
    assert.equal("gpumem.storage: f32 [2, 3], 24 B, ready: {{1, 2, 3}, {4, 5, 6}}", tostring(x))
    assert.equal("weights", exec.resource:live()[1].tag)
    assert.is_true(x:belongs_to(device))
    assert.is_false(x:belongs_to(gpumem.simulator()))
  end)

  it("takes no offset where a block would", function()
    local x = words(exec, { 1 })
    local firsts = { read = 1, read_bytes = 4, write = { 2 }, reuse = { 2 }, fill = 2 }
    for method, first in pairs(firsts) do
      support.raises("too many arguments", x[method], x, first, 4)
    end
    assert.same({ 1 }, x:read())
  end)

  it("that is dropped is collected long before it fills the device", function()
    -- In a new process, since the pace also depends on what else a Lua state has been doing.
    local peak = support.lua([[
      local gpumem = require "gpumem"
      local small <close> = assert(gpumem.executor(gpumem.simulator { memory = "1GiB" }))
      for _ = 1, 40 do
        assert(small:storage(16 << 20, "u8"))
      end
      print(small.resource:stats().peak_live_bytes)
    ]]).stdout
    assert.is_true(tonumber(peak) <= 96 << 20)
  end)

  for dtype, values in pairs {
    i8 = { -128, 127 }, u8 = { 0, 255 }, i16 = { -32768, 32767 }, u16 = { 1, 65535 },
    i32 = { -2 ^ 31 // 1 | 0, 2 ^ 31 // 1 - 1 | 0 }, u32 = { 7, 0xffffffff },
    i64 = { math.mininteger, math.maxinteger }, u64 = { -1, math.maxinteger },
    f16 = { -65504.0, 2 ^ -24, math.huge }, bf16 = { -1.5, 2 ^ 127, 2 ^ -133 },
    f32 = { 0.5, -2 ^ -149, -math.huge }, f64 = { 0.1, 1e308 },
  } do
    it("gives back the extremes of " .. dtype .. ", uploaded or filled", function()
      local x = assert(exec:upload(values, { dtype = dtype }))
      assert.same(values, x:read())
      assert.equal(math.type(values[1]), math.type(x:read()[1]))
      local long = assert(exec:storage(9001, dtype))
      assert.is_true(long:fill(values[2]))
      local element = x:read_bytes():sub(x.byte_len // #values + 1, 2 * x.byte_len // #values)
      assert.is_true(element:rep(9001) == long:read_bytes())
    end)
  end

  it("takes bytes, and reads a prefix", function()
    local x = assert(exec:upload(string.pack("fff", 1, 2, 3)))
    assert.same({ { 3 }, { 1, 2 }, {} }, { x.shape, x:read(2), x:read(0) })
    assert.equal(string.pack("f", 1), x:read_bytes(4))
    fails("InvalidArgument", "4 elements of the 3", x:read(4))
    fails("InvalidArgument", "13 bytes of the 12", x:read_bytes(13))
  end)

  it("takes large writes one after another, each whole", function()
    local x = assert(exec:storage(5 * 2 ^ 20 + 3, "u8"))
    local first, second = ("abc"):rep(x.byte_len):sub(1, x.byte_len), ("x"):rep(x.byte_len)
    assert(x:write(first))
    local y = assert(exec:upload(second, { dtype = "u8" }))
    assert.is_true(x:read_bytes() == first)
    assert(x:write(second))
    assert(y:write(first))
    assert.is_true(x:read_bytes() == second and y:read_bytes() == first)
  end)

  it("owns no memory and is ready when it is empty", function()
    for _, empty in ipairs { exec:upload {}, exec:upload "", (exec:storage { 3, 0 }) } do
      assert.same({ "ready", 0, {}, "" },
        { empty:state(), empty.byte_len, empty:read(), empty:read_bytes() })
      assert(empty:write {} and empty:fill(1) and empty:reuse() and empty:ensure_ready())
    end
    assert.equal(0, exec.resource:stats().allocations)
  end)

  it("refuses a wrong length or value, and keeps its contents", function()
    local x = assert(exec:upload({ 1, 2 }, { dtype = "u8" }))
    fails("InvalidArgument", "u8 [2] takes 2 numbers, not 3", x:write { 1, 2, 3 })
    fails("InvalidArgument", "takes 2 bytes, not 1", x:reuse "a")
    fails("InvalidArgument", "u8 cannot hold element 2, 256", x:write { 9, 256 })
    fails("InvalidArgument", "not a whole number", x:fill(0.5))
    support.raises("element 2 is a string", x.write, x, { 9, "9" })
    assert.same({ "ready", { 1, 2 } }, { x:state(), x:read() })
  end)

  it("refuses a shape that is wrong or overflows, and allocates nothing", function()
    fails("InvalidArgument", "extent of -1", exec:storage(-1))
    fails("InvalidArgument", "extent of 1.5", exec:storage { 2, 1.5 })
    fails("InvalidArgument", "overflows", exec:storage { 1 << 32, 1 << 32 })
    fails("InvalidArgument", "overflows", exec:storage { 0, 1 << 62, 4 })
    fails("InvalidArgument", "at most 8 dimensions", exec:storage { 1, 1, 1, 1, 1, 1, 1, 1, 1 })
    fails("InvalidArgument", "no dtype is named 'float'", exec:storage(1, "float"))
    fails("InvalidArgument", "4 numbers, not 3", exec:upload({ 1, 2, 3 }, { shape = { 2, 2 } }))
    fails("InvalidArgument", "5 bytes are not a whole number", exec:upload "12345")
    fails("InvalidArgument", "out of range", exec:upload { 1e39 })
    support.raises("shap", exec.upload, exec, {}, { shap = 1 })
    support.raises("count", exec.storage, exec, "4")
    assert.equal(0, exec.resource:stats().allocations)
  end)

  it("is reused with new contents, or with none", function()
    local x = words(exec, { 1, 2 })
    assert.is_true(x:reuse { 3, 4 })
    assert.same({ "ready", { 3, 4 } }, { x:state(), x:read() })
    assert.is_true(x:reuse())
    assert.equal("uninitialized", x:state())
    fails("NotReady", "uninitialized", x:reuse { 5, 6 })
    assert.equal(1, exec.resource:stats().allocations)
  end)

  it("is written behind the work that still reads it", function()
    local shift = helpers.shifter(device)
    local x, y, z = words(exec, { 1, 2 }), blank(exec, 2), blank(exec, 2)
    assert(shift(exec, x, y, 10))
    assert(x:write { 5, 6 })
    assert(shift(exec, x, z, 10))
    assert(x:fill(0))
    assert.same({ { 0, 0 }, { 11, 12 }, { 15, 16 } }, { x:read(), y:read(), z:read() })
  end)

  it("leaves unrelated work recorded when it is written", function()
    local y = blank(exec, 1)
    assert(helpers.shifter(device)(exec, nil, y, 1))
    assert(words(exec, { 1 }):write { 2 })
    assert.same({ "recorded", true }, { y:state(), y:needs_flush() })
  end)

  describe("has views, which", function()
    it("share its contents, its state and its life", function()
      local x = words(exec, { 1, 2, 3, 4 })
      local tail = assert(x:view { offset = 8 })
      assert.same({ { 2 }, 2, true }, { tail.shape, x:owner_count(), tail:same_as(x) })
      assert.is_false(x:same_as(words(exec, { 1 })))
      assert(tail:write { 8, 9 })
      assert.same({ 1, 2, 8, 9 }, x:read())
      x:close()
      assert.same({ { 8, 9 }, 1 }, { tail:read(), tail:owner_count() })
      assert.same({ 9, 0, 0, 0 }, tail:view { dtype = "u8", offset = 4 }:read())
    end)

    it("keep the shape unless it cannot stay", function()
      local x = assert(exec:storage { 2, 3 })
      assert.same({ { 2, 3 }, { 2, 3 }, { 12 }, { 3, 2 } }, { x:view().shape,
        x:view { dtype = "i32" }.shape, x:view { dtype = "f16" }.shape,
        x:view { shape = { 3, 2 } }.shape })
      assert.is_true(x == x:view())
    end)

    it("cannot initialize it unless they are whole", function()
      local x = blank(exec, 4)
      local part = assert(x:view { shape = 2 })
      fails("FailedPrecondition", "a partial view cannot initialize it", part:fill(1))
      fails("FailedPrecondition", "partial view", helpers.shifter(device)(exec, nil, part, 1))
      assert.equal("uninitialized", x:state())
      assert(x:view { shape = { 2, 2 } }:fill(7))
      assert(part:fill(1) and x:wait_ready())
      fails("InvalidArgument", "partial view", part:reuse())
      assert.same({ 1, 1, 7, 7 }, x:read())
    end)

    it("must fit and be aligned", function()
      local x = words(exec, { 1, 2 })
      fails("InvalidArgument", "do not fit", x:view { shape = 3 })
      fails("InvalidArgument", "do not fit", x:view { offset = 12 })
      fails("InvalidArgument", "multiple of 4", x:view { offset = 2, shape = 1 })
    end)
  end)
end)
