-- spec/peers holds the same calls to NumPy itself.

local gpumem = require "gpumem"
local npy = require "gpumem.npy"
local support = require "spec.support"

local fails = require("spec.kernel.helpers").fails

local function header_of(descr, shape, fortran)
  return ("{'descr': %s, 'fortran_order': %s, 'shape': %s, }"):format(descr, fortran or "False",
    shape)
end

local function encode(header, data, major)
  return string.pack(major and "<c6BBs4" or "<c6BBs2", "\x93NUMPY", major or 1, 0, header .. "\n")
    .. (data or "")
end

describe("an .npy file", function()
  local device, exec

  local function load(contents)
    return npy.load(exec, support.temp_file("array.npy", contents))
  end

  before_each(function()
    device = support.device()
    exec = assert(gpumem.executor(device))
  end)

  after_each(function()
    assert.is_true(exec:close())
    assert.same({}, device:findings())
  end)

  it("is saved as NumPy saves it", function()
    local path = support.temp_path("array.npy")
    assert.is_true(npy.save(path, exec:upload({ { 1, -2 } }, { dtype = "i16" })))
    assert.equal(encode(header_of("'<i2'", "(1, 2)") .. (" "):rep(58), "\1\0\xFE\xFF"),
      support.read_file(path))
  end)

  it("keeps the dtype and the shape", function()
    local path = support.temp_path("array.npy")
    for dtype, shape in pairs {
      i8 = {}, u8 = { 3 }, i32 = { 0 }, u64 = { 2, 0, 3 }, f16 = { 2, 1, 2 }, f64 = { 1, 1 },
    } do
      local x = assert(exec:storage(shape, dtype))
      assert(x:fill(7) and npy.save(path, x))
      local y = assert(npy.load(exec, path))
      assert.same({ "ready", 1, dtype, shape, x:read() },
        { y:state(), y:owner_count(), y.dtype, y.shape, y:read() })
    end
  end)

  it("is read in each byte order, layout and format", function()
    for major, order in ipairs { ">", "<", ">" } do
      local x = assert(load(encode(header_of("'" .. order .. "f4'", "(2, 3)", "True"),
        string.pack(order .. "ffffff", 1, 4, 2, 5, 3, 6), major > 1 and major or nil)))
      assert.same({ "ready", { { 1, 2, 3 }, { 4, 5, 6 } } }, { x:state(), x:to_table() })
    end
    local flags = assert(load(encode('{"shape":(1L,2L),"fortran_order":False,"descr":"|b1"}',
      "\1\0")))
    assert.same({ "u8", { { 1, 0 } } }, { flags.dtype, flags:to_table() })
  end)

  it("is read in pieces if it is large", function()
    local data = ("1234567"):rep(600000)
    local x = assert(load(encode(header_of("'<u4'", "(1050000,)"), data)))
    assert.same({ "ready", 1, true }, { x:state(), x:owner_count(), x:read_bytes() == data })
  end)

  it("is refused wherever it is cut, and if it has more", function()
    local whole = encode(header_of("'<i2'", "(2,)"), "abcd")
    for length = 0, #whole - 1 do
      fails("Corrupt", "cut short", load(whole:sub(1, length)))
    end
    fails("Corrupt", "i16 [2] takes 4 bytes, and it has 5", load(whole .. "e"))
    fails("Corrupt", "cut short", load(encode(header_of("'<i2'", "(4294967296, 4294967296)"))))
    assert.equal(0, exec.resource:stats().allocations)
  end)

  it("is refused with the cause if storage cannot hold it", function()
    for descr, cause in pairs {
      ["'|O'"] = "Python objects", ["[('a', '<f4')]"] = "structured", ["'<c8'"] = "'<c8'",
      ["'<U3'"] = "'<U3'", ["'<f16'"] = "'<f16'", ["'\27[2J'"] = "\\x1b", None = "None",
    } do
      fails("Unsupported", cause, load(encode(header_of(descr, "()"))))
    end
    fails("Unsupported", "8 dimensions", load(encode(header_of("'|u1'", "(1,1,1,1,1,1,1,1,1)"))))
    fails("Unsupported", ".npz", load "PK\3\4")
    fails("Unsupported", "format 4.0", load(encode("{}", "", 4)))
    fails("Unsupported", "limit", load "\x93NUMPY\2\0\xFF\xFF\xFF\xFF")
    fails("Io", "not a regular file", npy.load(exec, "spec"))
    fails("Io", "missing.npy", npy.load(exec, support.temp_path("missing.npy")))
  end)

  it("is refused if its header is malformed", function()
    fails("Corrupt", "does not start", load "1,2,3\n4,5,6\n")
    for _, shape in ipairs { "(1)", "(-1,)", "(1.0,)", "(1 1)", "(,)", "('1',)", "None",
      "(0, 99999999999999999999)" } do
      fails("Corrupt", "not a tuple", load(encode(header_of("'|u1'", shape), "a")))
    end
    for _, header in ipairs {
      "", "{}", header_of("'|u1'", "()", "Yes"), header_of("'|u1'", "(), 'shape': ()"),
      header_of("'|u1'", "(), 'more': ()"), header_of("'|u1'", "()") .. "x",
    } do
      fails("Corrupt", "not a dictionary", load(encode(header, "a")))
    end
  end)

  it("stays as it was when a save fails", function()
    local path = support.temp_file("array.npy", "before")
    fails("FailedPrecondition", "uninitialized", npy.save(path, exec:storage(2)))
    fails("Unsupported", "bf16", npy.save(path, exec:upload({ 1 }, { dtype = "bf16" })))
    fails("Io", path, npy.save(path .. "/below", exec:upload { 1 }))
    support.raises("must be a storage", npy.save, path, { 1 })
    assert.equal("before", support.read_file(path))
  end)
end)
