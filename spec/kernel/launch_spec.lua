-- stream:launch: what reaches a kernel, and what is refused before anything is queued.

local gpumem = require "gpumem"
local helpers = require "spec.kernel.helpers"
local support = require "spec.support"

local fails = helpers.fails

-- echo(u8 before, T value, u8 *out) copies the value's bytes out.
local function echo_ptx(bytes)
  local copies = {}
  for at = 0, bytes - 1 do
    copies[at + 1] = ("ld.param.u8 %%byte, [value+%d]; st.global.u8 [%%out+%d], %%byte;\n")
      :format(at, at)
  end
  return helpers.ptx(([[
    .visible .entry echo(.param .u8 before, .param .align %d .b8 value[%d], .param .u64 out) {
      .reg .u16 %%byte; .reg .u64 %%out;
      ld.param.u64 %%out, [out];
      %s ret;
    }]]):format(math.min(bytes, 8), bytes, table.concat(copies)))
end

-- shape(u32 *out) writes the extents of the grid and the block, and the dynamic shared bytes.
local function shape_ptx(directives, variables)
  local stores = {}
  for index, register in ipairs {
    "nctaid.x", "nctaid.y", "nctaid.z", "ntid.x", "ntid.y", "ntid.z", "dynamic_smem_size",
  } do
    stores[index] = ("mov.u32 %%value, %%%s; st.global.u32 [%%out+%d], %%value;\n")
      :format(register, index * 4 - 4)
  end
  return helpers.ptx(([[
    .visible .entry shape(.param .u64 out) %s {
      .reg .u32 %%value; .reg .u64 %%out;
      %s
      ld.param.u64 %%out, [out];
      %s ret;
    }]]):format(directives or "", variables or "", table.concat(stores)))
end

local STATIC_SHARED = ".shared .align 4 .b8 own[1024]; st.volatile.shared.u32 [own], 1;"

describe("stream:launch", function()
  local device, stream

  before_each(function()
    device = support.device()
    stream = assert(device:stream())
  end)

  after_each(function()
    assert.equal("healthy", device:health())
    assert.same({}, device:findings())
  end)

  -- The bytes that a kernel receives for the value, or the launch's failure.
  local function echo(entry, bytes, value)
    local kernel <close> = helpers.kernel(device, echo_ptx(bytes), "echo", { "u8", entry, "out" })
    local out <close> = helpers.words(device, stream, { 0, 0, 0, 0, 0, 0 })
    local queued, message, kind = stream:launch(kernel, {}, 1, value, out)
    return queued and out:read(bytes), message, kind
  end

  local function shape_seen(shape, directives, variables)
    local ptx = shape_ptx(directives, variables)
    local kernel <close> = helpers.kernel(device, ptx, "shape", { "out" })
    local out <close> = helpers.words(device, stream, { 0, 0, 0, 0, 0, 0, 0 })
    local queued, message, kind = stream:launch(kernel, shape, out)
    return queued and helpers.read_words(out), message, kind
  end

  it("runs kernels in order on blocks and slices", function()
    local add <close> = helpers.add_kernel(device)
    local block <close> = helpers.words(device, stream, { 1, 2, 3, 4, 5 })
    assert.is_true(stream:launch(add, { grid = 3, block = 2 }, 5, 10, block))
    assert.is_true(stream:launch(add, { block = 32 }, 2, 100, block:slice(8)))
    assert.same({ 11, 12, 113, 114, 15 }, helpers.read_words(block))
  end)

  it("runs a kernel with no parameters, and one with hundreds", function()
    local none <close> = helpers.kernel(device, helpers.ptx ".entry none() { ret; }", "none", {})
    assert.is_true(stream:launch(none, {}))
    local declarations, signature, values = {}, {}, {}
    for index = 1, 400 do
      declarations[index], signature[index], values[index] = ".param .u32 p" .. index, "u32", index
    end
    local many <close> = helpers.kernel(device, helpers.ptx(([[
      .entry many(.param .u64 out, %s) {
        .reg .u32 %%last; .reg .u64 %%out;
        ld.param.u64 %%out, [out]; ld.param.u32 %%last, [p400]; st.global.u32 [%%out], %%last; ret;
      }]]):format(table.concat(declarations, ", "))), "many", { "out", table.unpack(signature) })
    local out <close> = helpers.words(device, stream, { 0 })
    assert(stream:launch(many, {}, out, table.unpack(values)))
    assert.same({ 400 }, helpers.read_words(out))
  end)

  it("passes the ends of each integer's range, and refuses what lies beyond", function()
    for _, bytes in ipairs { 1, 2, 4 } do
      local span = 1 << bytes * 8
      for letter, least in pairs { i = -span // 2, u = 0 } do
        local entry, format = letter .. bytes * 8, (letter == "i" and "i" or "I") .. bytes
        for _, value in ipairs { least, least + span - 1, least + span - 1.0 } do
          assert.equal(string.pack(format, value), (echo(entry, bytes, value)))
        end
        for _, value in ipairs { least - 1, least + span, least - 1.0, math.huge } do
          fails("InvalidArgument", "out of range", echo(entry, bytes, value))
        end
      end
    end
    fails("InvalidArgument", "argument 2 of kernel 'echo' (i32) cannot be 1.5: it is not a whole",
      echo("i32", 4, 1.5))
    fails("InvalidArgument", "not a whole number", echo("i64", 8, 0 / 0))
  end)

  it("passes all 64 bits of an integer", function()
    assert.equal(string.pack("i8", math.mininteger + 1), (echo("i64", 8, math.mininteger + 1)))
    assert.equal(("\255"):rep(8), (echo("u64", 8, 0xFFFFFFFFFFFFFFFF)))
    assert.equal(string.pack("I8", 1 << 63), (echo("u64", 8, 2.0 ^ 63)))
    fails("InvalidArgument", "out of range", echo("i64", 8, 2.0 ^ 63))
    fails("InvalidArgument", "out of range", echo("u64", 8, 2.0 ^ 64))
    fails("InvalidArgument", "out of range", echo("u64", 8, -1.0))
  end)

  it("rounds floats to the nearest, ties to even, but not to infinity", function()
    for _, value in ipairs { 0.1, -3, -0.0, 1e-40, 1e-50, 0x1.fffffep127, 1 + 0x1p-24, -1 / 0 } do
      assert.equal(string.pack("f", value), (echo("f32", 4, value)))
      assert.equal(string.pack("d", value), (echo("f64", 8, value)))
    end
    for _, case in ipairs {
      { "f16", 1, 0x3C00 }, { "f16", -65519, 0xFBFF }, { "f16", 0x1p-24, 0x0001 },
      { "f16", 0x1p-25, 0x0000 }, { "f16", 0x1.ffcp-15, 0x0400 }, { "f16", 1 + 0x1p-11, 0x3C00 },
      { "f16", 1 + 0x1p-11 + 0x1p-40, 0x3C01 }, { "f16", 1 + 0x3p-11, 0x3C02 },
      { "f16", math.huge, 0x7C00 }, { "f16", math.abs(0 / 0), 0x7E00 },
      { "bf16", -2, 0xC000 }, { "bf16", math.pi, 0x4049 }, { "bf16", 0x1p-133, 0x0001 },
    } do
      assert.equal(case[3], (string.unpack("I2", (echo(case[1], 2, case[2])))))
    end
    fails("InvalidArgument", "out of range", echo("f16", 2, 65520))
    fails("InvalidArgument", "out of range", echo("bf16", 2, 3.4e38))
    fails("InvalidArgument", "out of range", echo("f32", 4, -1e39))
  end)

  it("passes a struct of exactly its size", function()
    local packed = string.pack("!8 b d i4 Xd", 7, 2.5, -9)
    assert.equal(packed, (echo("struct", 24, packed)))
    fails("InvalidArgument", "cannot be 20 bytes: with its padding it has 24",
      echo("struct", 24, packed:sub(1, 20)))
  end)

  it("passes nil as a null pointer, and an address as a u64", function()
    assert.equal(("\0"):rep(8), (echo("in", 8, nil)))
    local add <close> = helpers.kernel(device, helpers.ADD, "add", { "u32", "u32", "u64" })
    local block <close> = helpers.words(device, stream, { 1, 2 })
    assert(stream:launch(add, {}, 1, 5, block.ptr + 4))
    assert.same({ 1, 7 }, helpers.read_words(block))
  end)

  it("takes counts, lists and named axes, with 1 for what is left out", function()
    assert.same({ 1, 1, 1, 1, 1, 1, 0 }, (shape_seen {}))
    assert.same({ 3, 1, 1, 64, 1, 1, 1000 }, (shape_seen { grid = 3, block = 64.0, shared = 1e3 }))
    assert.same({ 2, 3, 1, 4, 1, 5, 0 }, (shape_seen { grid = { 2, 3 }, block = { x = 4, z = 5 } }))
  end)

  it("refuses a shape beyond the device's limits", function()
    for text, shape in pairs {
      ["the grid's x must be from 1 to 2147483647, not 0"] = { grid = 0 },
      ["the grid's x must be from 1 to 2147483647, not 4294967297"] = { grid = (1 << 32) + 1 },
      ["the grid's y must be from 1 to 65535, not 65536"] = { grid = { 1, 65536 } },
      ["the grid cannot have an extent of 3.5"] = { grid = 7 / 2 },
      ["the block's x must be from 1 to 1024, not -1"] = { block = -1 },
      ["the block's z must be from 1 to 64, not 65"] = { block = { z = 65 } },
      ["at most 1024 threads on this device, not 1056"] = { block = { 32, 33 } },
      ["bytes of dynamic shared memory, not 4294967296"] = { shared = "4GiB" },
    } do
      fails("InvalidArgument", text, shape_seen(shape))
    end
  end)

  it("refuses a block beyond the kernel's own bounds", function()
    assert.same({ 1, 1, 1, 8, 8, 1, 0 }, (shape_seen({ block = { 8, 8 } }, ".maxntid 64, 1, 1")))
    fails("InvalidArgument", "at most 64 threads, not 65",
      shape_seen({ block = 65 }, ".maxntid 64, 1, 1"))
    assert.same({ 1, 1, 1, 16, 2, 1, 0 }, (shape_seen({ block = { 16, 2 } }, ".reqntid 16, 2")))
    fails("InvalidArgument", "needs a block of 16 x 2 x 1, not 32 x 1 x 1",
      shape_seen({ block = 32 }, ".reqntid 16, 2"))
  end)

  it("gives all the shared memory that the kernel's own variables leave, and no more", function()
    local refusal = support.fails("InvalidArgument",
      shape_seen({ shared = "1MiB" }, "", STATIC_SHARED))
    local room = tonumber(refusal:match("can have (%d+) bytes.*its own variables take 1024$"))
    assert.equal(room, assert(shape_seen({ shared = room }, "", STATIC_SHARED))[7])
    support.fails("InvalidArgument", shape_seen({ shared = room + 1 }, "", STATIC_SHARED))
  end)

  it("refuses a wrong count of arguments, in which a last nil counts", function()
    local add <close> = helpers.add_kernel(device)
    fails("InvalidArgument", "kernel add(u32, u32, inout) takes 3 arguments, not 2",
      stream:launch(add, {}, 0, 0))
    fails("InvalidArgument", "not 4", stream:launch(add, {}, 0, 0, nil, nil))
    assert.is_true(stream:launch(add, {}, 0, 0, nil))
  end)

  it("raises on a wrong type or an unknown option", function()
    local add <close> = helpers.add_kernel(device)
    local block <close> = helpers.words(device, stream, { 1 })
    local function raises(text, ...)
      support.raises(text, stream.launch, stream, ...)
    end
    raises("gpumem.kernel expected", "add", {}, 1, 1, block)
    raises("table expected", add, nil, 1, 1, block)
    raises("unknown option 'threads'", add, { threads = 1 }, 1, 1, block)
    raises("grid must be a count", add, { grid = "2" }, 1, 1, block)
    raises("block must be a count", add, { block = { 1, 1, 1, 1 } }, 1, 1, block)
    raises("each at most once", add, { block = { 2, x = 2 } }, 1, 1, block)
    raises("shared must be a size", add, { shared = "lots" }, 1, 1, block)
    raises("argument 2 of kernel 'add' (u32) must be a number", add, {}, 1, "1", block)
    raises("must be a number, not a gpumem.block", add, {}, block, 1, block)
    raises("must be a block or nil, not a number", add, {}, 1, 1, block.ptr)
    support.raises("must be a string of bytes", echo, "struct", 8, 1)
    assert.same({ 1 }, helpers.read_words(block))
  end)

  it("raises if the shape's metamethod closes the kernel", function()
    local add = helpers.add_kernel(device)
    local shape = setmetatable({}, { __index = function() add:close() end })
    support.raises("closed gpumem.kernel", stream.launch, stream, add, shape, 0, 0, nil)
  end)

  it("refuses a freed block, and another device's block or kernel", function()
    local add <close> = helpers.add_kernel(device)
    local freed = helpers.words(device, stream, { 1 })
    local slice = freed:slice(0)
    assert(freed:free())
    fails("UseAfterFree", "'words'", stream:launch(add, {}, 1, 1, freed))
    support.fails("UseAfterFree", stream:launch(add, {}, 1, 1, slice))
    local other = assert(gpumem.simulator())
    fails("StreamMisuse", "block 'words'",
      stream:launch(add, {}, 1, 1, helpers.words(other, nil, { 1 })))
    fails("StreamMisuse", "kernel 'add'", stream:launch(helpers.add_kernel(other), {}, 0, 0, nil))
  end)

  it("keeps a dropped block until the kernel on another stream has run", function()
    local add <close> = helpers.add_kernel(device)
    local pool <close> = assert(gpumem.resource.pool(device))
    local function launch_and_drop()
      local block = assert(pool:allocate(4))
      assert(block:write("\0\0\0\0"))
      assert(stream:delay(5))
      assert(stream:launch(add, {}, 1, 1, block))
      return block.ptr
    end
    local ptr = launch_and_drop()
    collectgarbage()
    local reused <close> = assert(pool:allocate(4))
    assert.equal(ptr, reused.ptr)
    assert(reused:write("mine"))
    assert(stream:synchronize())
    assert.equal("mine", reused:read())
  end)
end)

describe("stream:launch, to the driver,", function()
  local sim, stream, shape, out

  before_each(function()
    sim = assert(gpumem.simulator())
    stream = assert(sim:stream())
    shape = helpers.kernel(sim, shape_ptx("", STATIC_SHARED), "shape", { "out" })
    out = helpers.words(sim, stream, { 0, 0, 0, 0, 0, 0, 0 })
  end)

  it("makes no call for what it refuses", function()
    assert.same({}, support.calls_during(sim, function()
      assert.is_nil(stream:launch(shape, { shared = "64KiB", block = 2000 }, out))
      assert.is_nil(stream:launch(shape, {}))
    end))
  end)

  it("opts in to more shared memory once, when 48 KiB in all is too little", function()
    local function opt_ins(shared)
      assert(stream:launch(shape, { shared = shared }, out))
      return sim:calls().cuFuncSetAttribute or 0
    end
    assert.same({ 0, 1, 1 }, { opt_ins("47KiB"), opt_ins(47 * 1024 + 1), opt_ins("100KiB") })
  end)

  it("passes on a failure, after which the kernel still launches", function()
    for _, call in ipairs { "cuFuncSetAttribute", "cuLaunchKernel" } do
      assert(sim:inject { call = call, error = "INVALID_VALUE" })
      fails("Driver", call, stream:launch(shape, { shared = "64KiB" }, out))
    end
    assert(stream:launch(shape, { shared = "64KiB" }, out))
    assert.equal(65536, helpers.read_words(out)[7])
  end)
end)
