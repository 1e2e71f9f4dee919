-- The specs of what only LuaJIT has. `./run hosts` runs them.

require "gpumem.busted"
local ffi = require "ffi"
local gpumem = require "gpumem"
local helpers = require "spec.luas.helpers"

local R = gpumem.resource
local raises, set_up, store_kernel = helpers.raises, helpers.set_up, helpers.store_kernel

describe("on LuaJIT, gpumem", function()
  it("refuses a number that may have been rounded", function()
    local gpu, pool, exec = set_up()
    local stream, block = assert(gpu:stream()), assert(pool:allocate(8))
    assert.matches("LL or ULL",
      assert.fails_with("InvalidArgument", exec:upload({ 2 ^ 53 }, { dtype = "i64" })))
    raises("LL or ULL", gpumem.simulator, { seed = 2 ^ 60 })
    raises("LL or ULL", stream.launch, stream, store_kernel(gpu), {}, 2 ^ 53, block)
    raises("LL or ULL", assert.all_close, assert(exec:upload({ 1 }, { dtype = "i64" })), { 2 ^ 53 })
    assert.same({ 2 ^ 60 }, assert(exec:upload({ 2 ^ 60 }, { dtype = "f64" })):read())
  end)

  it("takes the largest uint64_t only as a u64", function()
    local _, _, exec = set_up()
    local most = ffi.cast("uint64_t", ffi.new("int64_t", -1))
    assert.equal(("\255"):rep(8), assert(exec:upload({ most }, { dtype = "u64" })):read_bytes())
    assert.equal(tostring(most), tostring(exec:upload({ most }, { dtype = "u64" }):get(1)))
    local seven = ffi.new("int64_t[1]", 7)
    local small = ffi.new("int64_t &", seven)
    assert.same({ true, tostring(most), "7LL" },
      { gpumem.thread(function(a, b) return tostring(a), tostring(b) end, most, small):join() })
    assert.is_true(seven[0] == 7)
    for _, dtype in ipairs { "i64", "i32", "f64" } do
      assert.fails_with("InvalidArgument", exec:upload({ most }, { dtype = dtype }))
    end
  end)

  it("moves FFI arrays and structs in and out", function()
    local gpu, pool, exec = set_up()
    local x = assert(exec:upload(ffi.new("float[?]", 3, 1, 2, 3)))
    assert.same({ 1, 2, 3 }, x:read())
    assert(x:write(ffi.new("float[3]", 4, 5, 6)))
    local pair = ffi.new("struct { float first, second; }")
    assert.is_true(rawequal(pair, x:read_bytes(pair)))
    assert.same({ 4, 5 }, { pair.first, pair.second })
    assert.fails_with("InvalidArgument", x:read_bytes(ffi.new("char[13]")))

    local stream = assert(gpu:stream())
    local block, text = assert(pool:allocate(8, stream)), ffi.new("char[4]", "abcd")
    assert(stream:write(block, text))
    assert(block:write(text, 4))
    local pointer = ffi.cast("char *", text)
    assert(block:read({ ptr = pointer, bytes = 3 }, 3))
    assert.equal("dabd", ffi.string(text, 4))
    assert.fails_with("OutOfBounds", block:read(text, 5))
    assert.same({ 97, 98 },
      assert(exec:upload({ ptr = pointer + 1, bytes = 2 }, { dtype = "u8" })):read())
    assert(block:write(ffi.new("union { float f; int i; }")))
    assert(stream:launch(store_kernel(gpu, nil, true), {}, ffi.new("char[8]", "12345678"), block))
    assert(stream:synchronize())
    assert.equal("12345678", block:read())
  end)

  it("refuses what is no buffer, or may not be written", function()
    local _, pool, exec = set_up()
    local block, text = assert(pool:allocate(8)), ffi.new("char[4]")
    for _, wrong in ipairs {
      ffi.cast("char *", text), ffi.cast("char (*)[4]", text), ffi.typeof("float[2]"),
      ffi.cast("struct { int x; } *", text),
      { ptr = text, bytes = 5 }, { ptr = ffi.new("char *"), bytes = 1 },
    } do
      raises("FFI array or struct", block.write, block, wrong)
    end
    raises("is const", block.read, block, { ptr = ffi.cast("const char *", "text"), bytes = 4 })
    raises("is a cdata", exec.upload, exec, { ffi.typeof("int64_t") })
  end)

  it("survives an error after an allocator has run, in compiled code", function()
    local custom = assert(R.custom(R.pool(gpumem.device "cpu"), helpers.PASS_ON))
    for _ = 1, 300 do
      custom:allocate(256)
      collectgarbage()
      assert.is_false((pcall(custom.allocate, custom, -1)))
      local sum = 0
      for i = 1, 200 do sum = sum + i end
    end
  end)
end)
