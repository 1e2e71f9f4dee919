-- Modules and kernels from PTX: loading, signatures, and lifetimes.

local gpumem = require "gpumem"
local helpers = require "spec.kernel.helpers"
local support = require "spec.support"

local fails = helpers.fails

local function empty_kernels(...)
  local entries = {}
  for index, head in ipairs { ... } do
    entries[index] = (".visible .entry %s { ret; }\n"):format(head)
  end
  return helpers.ptx(table.concat(entries))
end

describe("device:load_ptx", function()
  local device
  before_each(function() device = support.device() end)

  it("gives a module that shows its kernels and keeps its text", function()
    local ptx = empty_kernels("first()", "second(.param .u32 n)")
    local module <close> = assert(device:load_ptx(ptx))
    assert.matches("^gpumem.module: first, second on %a+:%d+$", tostring(module))
    assert.same({ ptx, "" }, { module.ptx, module.log })
  end)

  it("gives Compile and the line for malformed PTX, and the device stays healthy", function()
    fails("Compile", "line 6", device:load_ptx(helpers.ptx ".entry a() {\nret;\nfrobnicate;\n}"))
    fails("Compile", "line 5", device:load_ptx(helpers.ptx "\n.entry a(.param .q9 n) { ret; }"))
    support.fails("Compile", device:load_ptx(helpers.ADD:sub(1, 300)))
    support.fails("Compile", device:load_ptx(""))
    support.fails("Compile", device:load_ptx("int main() {}"))
    assert.equal("healthy", device:health())
  end)

  it("takes the NUL that ends a C string, and no other", function()
    assert.equal(helpers.ADD, assert(device:load_ptx(helpers.ADD .. "\0")).ptx)
    fails("Compile", "line 4: a zero byte", device:load_ptx(helpers.ptx "\0.entry a() { ret; }"))
  end)

  it("names an instruction that the interpreter cannot run", function()
    local message = support.fails("Compile", gpumem.simulator():load_ptx(helpers.ptx [[
      .entry product() {
        wgmma.fence.sync.aligned;
      }]]))
    assert.matches("wgmma", message)
    assert.matches("line 5", message)
  end)

  it("refuses only the kernels that reach something unsupported", function()
    local sim = assert(gpumem.simulator())
    local module <close> = assert(sim:load_ptx(helpers.ptx [[
      .extern .func elsewhere();
      .func inner() { .reg .b32 %r; tex.1d.v4.s32.s32 {%r, %r, %r, %r}, [image, {%r}]; }
      .func outer() { call inner; }
      .func same(); .alias same, inner;
      .entry direct() { wgmma.fence.sync.aligned; }
      .entry nested() { call outer; }
      .entry aliased() { call same; }
      .entry pointed() { .reg .b64 %f; mov.b64 %f, inner; p: .callprototype _(); call %f, p; }
      .entry external() { call elsewhere; }
      .entry clustered() .reqnctapercluster 2 { }
      .entry fine(.param .u64 x) { .reg .b64 %x; ld.param.u64 %x, [x]; st.u32 [%x], 7; }]]))
    for name, reason in pairs {
      direct = "line 8: the instruction 'wgmma.fence",
      nested = "line 5: the instruction 'tex.1d",
      aliased = "line 5: the instruction 'tex.1d",
      pointed = "line 5: the instruction 'tex.1d",
      external = "line 12: the external function 'elsewhere'",
      clustered = "line 13: '.reqnctapercluster'",
    } do
      fails("Compile", reason, module:kernel(name, {}))
    end
    local stream <close> = assert(sim:stream())
    local word <close> = helpers.words(sim, stream, { 0 })
    assert(stream:launch(assert(module:kernel("fine", { "out" })), { block = 1 }, word))
    assert.same({ 7 }, helpers.read_words(word))
  end)

  it("raises on what is not a string", function()
    support.raises("string expected", device.load_ptx, device)
    support.raises("string expected", device.load_ptx, device, 12)
  end)

  it("reports each driver call that fails, and leaves nothing loaded", function()
    for _, call in ipairs {
      "cuDeviceGetAttribute", "cuModuleLoadDataEx", "cuModuleGetFunction", "cuFuncGetAttribute",
    } do
      local sim = assert(gpumem.simulator())
      assert(sim:inject { call = call, error = "UNKNOWN" })
      local calls = support.calls_during(sim, function()
        local module <close>, message, kind = sim:load_ptx(helpers.ADD)
        if module then
          fails("Driver", call, module:kernel("add", helpers.ADD_SIGNATURE))
        else
          fails("Driver", call, module, message, kind)
        end
      end)
      assert.equal(calls.cuModuleGetFunction, calls.cuModuleUnload)
    end
  end)

  it("explains PTX that is newer than the driver", function()
    local sim = assert(gpumem.simulator())
    assert(sim:inject { call = "cuModuleLoadDataEx", error = "UNSUPPORTED_PTX_VERSION" })
    fails("Compile", "newer CUDA than the driver's", sim:load_ptx(helpers.ADD))
  end)
end)

describe("module:kernel", function()
  local device
  before_each(function() device = support.device() end)

  it("gives a kernel that shows its signature", function()
    local kernel <close> = helpers.add_kernel(device)
    assert.equal("add", kernel.name)
    assert.matches("^gpumem.kernel: add%(u32, u32, inout%) on %a+:%d+$", tostring(kernel))
  end)

  it("takes just the entries of a parameter's size and class", function()
    local entries = "i8 u8 i16 u16 f16 bf16 i32 u32 f32 i64 u64 f64 in out inout struct"
    for declaration, expected in pairs {
      [".u8 p"] = "i8 u8",
      [".s16 p"] = "i16 u16",
      [".u32 p"] = "i32 u32",
      [".u64 p"] = "i64 u64 in out inout",
      [".f32 p"] = "f32",
      [".f64 p"] = "f64",
      [".b32 p"] = "i32 u32 f32 struct",
      [".align 2 .b8 p[2]"] = "i16 u16 f16 bf16 struct",
      [".align 8 .b8 p[24]"] = "struct",
    } do
      local ptx = empty_kernels(("k(.param %s)"):format(declaration))
      local module <close> = assert(device:load_ptx(ptx))
      local taken = {}
      for entry in entries:gmatch("%S+") do
        local kernel <close>, _, kind = module:kernel("k", { entry })
        assert.equal(not kernel and "InvalidArgument" or nil, kind)
        taken[#taken + 1] = kernel and entry
      end
      assert.equal(expected, table.concat(taken, " "))
    end
  end)

  it("says what the PTX declares when the signature differs", function()
    local module <close> = assert(device:load_ptx(helpers.ADD))
    fails("InvalidArgument", "has 3 parameters, and the signature has 1; its PTX declares "
      .. "(u32, u32, u64)", module:kernel("add", { "u32" }))
    fails("InvalidArgument", "parameter 2 of kernel 'add' cannot be 'f32'",
      module:kernel("add", { "u32", "f32", "inout" }))
  end)

  it("lists the names there are, and takes a mangled one in either form", function()
    local plain <close> = assert(device:load_ptx(empty_kernels("first()", "second()")))
    assert.equal("InvalidArgument: no kernel is named 'third'; the module has first, second",
      support.fails("InvalidArgument", plain:kernel("third", {})))
    support.fails("InvalidArgument", plain:kernel("first\0", {}))
    local mangled <close> = assert(device:load_ptx(empty_kernels("_Z5scalev()")))
    assert.equal("_Z5scalev", assert(mangled:kernel("scale", {})).name)
    assert.equal("_Z5scalev", assert(mangled:kernel("_Z5scalev", {})).name)
  end)

  it("shortens a long list of names", function()
    local heads = { ("long"):rep(300) .. "()" }
    for index = 2, 200 do
      heads[index] = ("kernel_%d()"):format(index)
    end
    for first = 1, 2 do
      local module <close> = assert(device:load_ptx(empty_kernels(table.unpack(heads, first))))
      assert.matches(", and %d+ more$", support.fails("InvalidArgument", module:kernel("a", {})))
    end
  end)

  it("raises on a signature that is not a list of known entries", function()
    local module <close> = assert(device:load_ptx(helpers.ADD))
    support.raises("table expected", module.kernel, module, "add", "u32")
    support.raises("entry 2 of the signature is 'float'", module.kernel, module, "add",
      { "u32", "float", "inout" })
    support.raises("must be a string", module.kernel, module, "add", { 32 })
    support.raises("must be a list", module.kernel, module, "add", { count = "u32" })
  end)
end)

describe("a module", function()
  it("and a kernel close twice, and then raise on use", function()
    local device = support.device()
    local stream, module = assert(device:stream()), assert(device:load_ptx(helpers.ADD))
    local kernel = assert(module:kernel("add", helpers.ADD_SIGNATURE))
    for _, handle in ipairs { module, kernel, module, kernel } do
      assert.is_true(handle:close())
      assert.matches(": closed$", tostring(handle))
    end
    support.raises("closed gpumem.module", module.kernel, module, "add", {})
    support.raises("closed gpumem.module", function() return module.ptx end)
    support.raises("closed gpumem.kernel", stream.launch, stream, kernel, {}, 0, 0, nil)
  end)

  it("is unloaded with its last kernel, by close or by the collector", function()
    local sim = assert(gpumem.simulator())
    local kernel = helpers.add_kernel(sim)
    assert.is_nil(sim:calls().cuModuleUnload)
    kernel:close()
    assert.equal(1, sim:calls().cuModuleUnload)
    helpers.add_kernel(sim)
    collectgarbage()
    assert.equal(2, sim:calls().cuModuleUnload)
    assert.is_nil(sim:calls().cuCtxSynchronize)
  end)

  it("lets queued work finish after it, its kernel and its device's handle are closed", function()
    local device = support.device()
    local stream = assert(device:stream())
    local block <close> = helpers.words(device, stream, { 1, 2 })
    local kernel = helpers.add_kernel(device)
    device:close()
    assert(stream:delay(5))
    assert(stream:launch(kernel, { block = 2 }, 2, 10, block))
    kernel:close()
    assert.same({ 11, 12 }, helpers.read_words(block))
  end)

  it("does not hide a race by the wait before its unload", function()
    local sim = assert(gpumem.simulator())
    local first, second = assert(sim:stream()), assert(sim:stream())
    local block = helpers.words(sim, first, { 1 })
    local kernel = helpers.add_kernel(sim)
    assert(first:launch(kernel, {}, 1, 10, block))
    kernel:close()
    assert(second:fill(block, 0))
    assert(sim:synchronize())
    assert.equal("Race", sim:findings()[1].kind)
  end)

  it("stays loaded if that wait fails twice, and the device says so once", function()
    local sim = assert(gpumem.simulator())
    local stream, kernel = assert(sim:stream()), helpers.add_kernel(sim)
    assert(stream:launch(kernel, {}, 0, 0, nil))
    assert(sim:inject { call = "cuCtxSynchronize", error = "UNKNOWN", times = 2 })
    kernel:close()
    assert.is_nil(sim:calls().cuModuleUnload)
    fails("Driver", "an earlier release failed", sim:synchronize())
    assert.is_true(sim:synchronize())
  end)

  it("and its kernels are shared with threads", function()
    local device = support.device()
    local module <close> = assert(device:load_ptx(helpers.ADD))
    local kernel <close> = assert(module:kernel("add", helpers.ADD_SIGNATURE))
    local function count_up(own_device, own_module, shared_kernel)
      local stream = assert(own_device:stream())
      local block <close> = assert(require("gpumem").resource.pool(own_device):allocate(4, stream))
      local own_kernel = assert(own_module:kernel("add", { "i32", "i32", "inout" }))
      assert(stream:fill(block, 0))
      for _ = 1, 50 do
        assert(stream:launch(shared_kernel, {}, 1, 3, block))
        assert(stream:launch(own_kernel, {}, 1, -1, block))
      end
      return (string.unpack("i4", assert(block:read())))
    end
    local threads = {}
    for index = 1, 3 do
      threads[index] = assert(gpumem.thread(count_up, device, module, kernel))
    end
    for _, thread in ipairs(threads) do
      assert.same({ true, 100 }, { thread:join() })
    end
    assert.same({}, device:findings())
  end)
end)
