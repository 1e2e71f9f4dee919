local gpumem = require "gpumem"
local safetensors = require "gpumem.safetensors"
local support = require "spec.support"
local tensor_files = require "spec.support.tensor_files"

local STORABLE = "spec/fixtures/safetensors/storable.safetensors"
local VALUES = { 1, -2, 0.5, 4, 0, -8 }

describe("gpumem.safetensors", function()
  local device, exec

  before_each(function()
    device = support.device()
    exec = assert(gpumem.executor(device))
  end)

  after_each(function()
    assert(exec:close())
    assert.same({}, device:findings())
  end)

  local function open_raw(header, data)
    return safetensors.open(support.temp_file("a.safetensors", tensor_files.raw(header, data)))
  end

  it("reads what Python's library wrote", function()
    local file <close> = assert(safetensors.open(STORABLE))
    assert.same({ "bf16", "empty", "f16", "f32", "f64", "i64", "scalar", "u8", 'é "quoted"' },
      file:names())
    assert.same({ format = "pt", note = "two\nlines" }, file:metadata())
    assert.same({ dtype = "bf16", shape = { 2, 3 }, bytes = 12 }, file:info("bf16"))
    for name, expected in pairs {
      f32 = VALUES, f16 = VALUES, bf16 = VALUES, f64 = VALUES, scalar = { 7 }, empty = {},
      i64 = { math.mininteger, math.maxinteger }, u8 = { 1, 2, 255 },
    } do
      local storage <close> = assert(file:load(exec, name))
      local info = file:info(name)
      assert.same({ "ready", info.dtype, info.shape }, {
        storage:state(), storage.dtype, storage.shape,
      })
      assert.same(expected, storage:read())
    end
  end)

  it("writes the same layout as Python's library, from storage or from functions", function()
    local file <close> = assert(safetensors.open(STORABLE))
    local storages, functions = {}, {}
    for i, name in ipairs(file:names()) do
      storages[name] = assert(file:load(exec, name))
      functions[name] = i % 3 == 0 and storages[name] or function()
        return file:load(exec, name)
      end
    end
    local first, second = support.temp_path(), support.temp_path()
    assert.is_true(safetensors.save(first, storages, file:metadata()))
    assert.is_true(safetensors.save(second, functions, file:metadata()))
    assert.equal(support.read_file(first), support.read_file(second))
    local tensors, header = tensor_files.read(first)
    assert.same(tensor_files.read(STORABLE), tensors)
    assert.equal(0, #header % 8)
    assert.same(file:metadata(), assert(safetensors.open(first)):metadata())
  end)

  it("moves a tensor of many pieces, from unaligned data", function()
    local data = (string.pack("<I2I2I2", 1, 2, 3)):rep(1500000)
    local path = tensor_files.write(support.temp_path(), {
      { name = "odd", dtype = "U8", shape = { 1 }, data = "x" },
      { name = "big", dtype = "U16", shape = { 1500000, 3 }, data = data },
    })
    local file <close> = assert(safetensors.open(path))
    local big <close> = assert(file:load(exec, "big"))
    assert.equal("ready", big:state())
    assert(safetensors.save(path, { big = big }))
    assert.is_true(tensor_files.read(path).big.data == data)
    assert.same({ 120 }, assert(file:load(exec, "odd")):read())
  end)

  it("holds one function's tensor at a time, and leaves the caller's handles open", function()
    local kept <close> = assert(exec:upload { 1 })
    local tensors = {
      kept = function()
        return kept
      end,
    }
    for i = 1, 4 do
      tensors["t" .. i] = function()
        return exec:upload(("\0"):rep(2 << 20), { dtype = "u8" })
      end
    end
    assert(safetensors.save(support.temp_path(), tensors))
    assert.is_true(exec.resource:stats().peak_live_bytes < 3 << 20)
    assert.same({ 1 }, kept:read())
  end)

  it("writes a file with no tensors", function()
    local path = support.temp_path()
    assert(safetensors.save(path, {}))
    local file <close> = assert(safetensors.open(path))
    assert.same({ {}, {} }, { file:names(), file:metadata() })
  end)

  it("describes, but does not load, dtypes that storage lacks", function()
    local file <close> = assert(safetensors.open("spec/fixtures/safetensors/narrow.safetensors"))
    assert.same({ dtype = "f4", shape = { 1, 4 }, bytes = 2 }, file:info("f4"))
    assert.matches("'f8': storage has no dtype f8_e4m3",
      support.fails("Unsupported", file:load(exec, "f8")))
    assert.matches("no tensor 'absent'", support.fails("InvalidArgument", file:info("absent")))
    support.fails("InvalidArgument", file:load(exec, "absent"))
  end)

  it("refuses a file cut anywhere", function()
    local whole = support.read_file(STORABLE)
    for length = 0, #whole - 1, 7 do
      assert.matches("cut: it is truncated",
        support.fails("Corrupt", safetensors.open(support.temp_file("cut", whole:sub(1, length)))))
    end
  end)

  it("names what is inconsistent in a header", function()
    local function entry(name, dtype, shape, offsets)
      return ('"%s":{"dtype":"%s","shape":%s,"data_offsets":%s}'):format(
        name, dtype, shape, offsets)
    end
    local good = entry("a", "F32", "[2]", "[0,8]")
    assert(open_raw("{" .. good .. ',"__metadata__":null}  ', "12345678"))
    for text, fields in pairs {
      ["'a' has the unknown dtype 'F33'"] = entry("a", "F33", "[2]", "[0,8]"),
      ["'a' has no dtype"] = '"a":1',
      ["'a' is no list of counts"] = entry("a", "F32", "[-2]", "[0,8]"),
      ["shape of tensor 'a' is no list"] = entry("a", "F32", "[2.0]", "[0,8]"),
      ["'a' is too large"] = entry("a", "F32", "[4611686018427387906,4]", "[0,8]"),
      ["'a' does not fill whole bytes"] = entry("a", "F4", "[17]", "[0,8]"),
      ["'a' need 12 bytes, but its data_offsets span 8"] = entry("a", "F32", "[3]", "[0,8]"),
      ["'a' are not a start and an end"] = entry("a", "F32", "[2]", "[8,0]"),
      ["'b' overlaps 'a'"] = good .. "," .. entry("b", "F32", "[1]", "[4,8]"),
      ["4 bytes before tensor 'a'"] = entry("a", "F32", "[1]", "[4,8]"),
      ["4 bytes after the last tensor"] = entry("a", "F32", "[1]", "[0,4]"),
      ["duplicate"] = good .. "," .. good,
      ["'step' in __metadata__ is no string"] = good .. ',"__metadata__":{"step":1}',
      ["no JSON object"] = good .. ",",
    } do
      assert.matches(text, support.fails("Corrupt", open_raw("{" .. fields .. "}", "12345678")))
    end
  end)

  it("says what a file is instead", function()
    for text, bytes in pairs {
      ["Git LFS"] = "version https://git-lfs.github.com/spec/v1\n",
      ["torch.save"] = "PK\3\4\0\0\8\8 and so on",
      ["over the limit"] = string.pack("<I8", 100000001),
    } do
      assert.matches(text,
        support.fails("Corrupt", safetensors.open(support.temp_file("a", bytes))))
    end
    support.fails("Io", safetensors.open("spec"))
    support.fails("Io", safetensors.open(support.temp_path()))
  end)

  it("notices a file that shrinks while it is open", function()
    local path = support.temp_file("a", support.read_file(STORABLE))
    local file <close> = assert(safetensors.open(path))
    support.write_file(path, "")
    assert.matches("cut short", support.fails("Corrupt", file:load(exec, "f32")))
  end)

  it("leaves the old file, and nothing else, when a save fails", function()
    local folder, good = tensor_files.folder(), assert(exec:upload { 1 })
    local path = folder .. "/a"
    support.write_file(path, "old")
    assert.matches("tensor 'b'", support.fails("FailedPrecondition",
      safetensors.save(path, { a = good, b = exec:storage(4) })))
    assert.matches("tensor 'b'", support.fails("InvalidArgument", safetensors.save(path, {
      b = function()
        return exec:upload({ 1 }, { shape = 2 })
      end,
    })))
    support.fails("InvalidArgument", safetensors.save(path, { __metadata__ = good }))
    support.fails("InvalidArgument", safetensors.save(path, { ["\xFF"] = good }))
    support.fails("InvalidArgument", safetensors.save(path, { a = good }, { note = "\xFF" }))
    support.raises("on purpose", safetensors.save, path, { a = load("error 'on purpose'") })
    support.raises("gave nothing, not storage", safetensors.save, path, { a = load("") })
    support.raises("must be storage or a function", safetensors.save, path, { a = { 1 } })
    support.raises("keyed by their names", safetensors.save, path, { good })
    support.raises("strings to strings", safetensors.save, path, { a = good }, { step = 1 })
    support.fails("Io", safetensors.save(folder .. "/absent/a", { a = good }))
    assert.same({ { "a" }, "old" }, { tensor_files.list(folder), support.read_file(path) })
  end)

  it("closes once or twice, and then raises", function()
    local file = assert(safetensors.open(STORABLE))
    assert.matches("storable.safetensors (9 tensors)", tostring(file), 1, true)
    assert.is_true(file:close() and file:close())
    assert.matches("closed", tostring(file))
    support.raises("closed", file.names, file)
  end)
end)
