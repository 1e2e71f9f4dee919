-- device:compile: its options, its failures, and how it finds NVRTC.

local gpumem = require "gpumem"
local helpers = require "spec.kernel.helpers"
local support = require "spec.support"

local fails = helpers.fails

local EMPTY = 'extern "C" __global__ void empty() {}'

describe("device:compile", function()
  local device

  before_each(function() device = support.device() end)

  -- The double that the expression has on the device.
  local function evaluate(expression, options, before)
    helpers.need_nvrtc(pending)
    local module <close> = assert(device:compile(
      ('%s\nextern "C" __global__ void get(double *out) { *out = %s; }')
        :format(before or "", expression), options))
    local stream <close> = assert(device:stream())
    local out <close> = helpers.words(device, stream, { 0, 0 })
    assert(stream:launch(assert(module:kernel("get", { "out" })), {}, out))
    return (string.unpack("d", assert(out:read())))
  end

  it("takes defines of every kind", function()
    local defines = { COUNT = -3, SUM = "max(1, 2) + 2", ["TWICE(x)"] = "(2 * (x))", ON = true }
    assert.equal(-3 + 4 + 10 + 1, evaluate("COUNT + SUM + TWICE(5) + ON", { defines = defines }))
    assert.equal(math.pi / 2, evaluate("PI * (ONE / 2)", { defines = { PI = math.pi, ONE = 1.0 } }))
    assert.equal(7, evaluate("LISTED", { defines = { "LISTED=7", OFF = false } },
      "#ifdef OFF\n#error\n#endif"))
  end)

  it("looks for headers in include_dirs, in order and before the toolkit's", function()
    local folders = {}
    for index = 1, 2 do
      folders[index] = support.temp_path("my headers")
      assert.equal(0, support.shell(support.command("mkdir", folders[index])).status)
      support.write_file(folders[index] .. "/cuda_fp16.h", "#define WHICH " .. index)
    end
    assert.equal(1, evaluate("WHICH", { include_dirs = folders }, "#include <cuda_fp16.h>"))
  end)

  it("finds the toolkit's headers", function()
    helpers.need_toolkit_headers(pending)
    assert.equal(2, evaluate("sizeof(__half)", nil, "#include <cuda_fp16.h>"))
  end)

  it("passes options to NVRTC, where an architecture replaces the device's", function()
    assert.equal(201402, evaluate("__cplusplus", { options = { "--std=c++14" }, cache = false }))
    assert.equal(750, evaluate("__CUDA_ARCH__", { options = { "-arch=compute_75" } }))
  end)

  it("compiles for the device, and loads the PTX when the CUBIN does not suit", function()
    helpers.need_nvrtc(pending)
    local sim = assert(gpumem.simulator())
    local module <close> = assert(sim:compile(EMPTY))
    assert.matches("\n.target sm_90\n", module.ptx, 1, true)
    assert.equal(2, sim:calls().cuModuleLoadDataEx)
    assert.equal("empty", helpers.kernel(sim, module.ptx, "empty", {}).name)
    assert(sim:inject { call = "cuModuleLoadDataEx", error = "OUT_OF_MEMORY" })
    support.fails("OutOfMemory", sim:compile(EMPTY))
  end)

  it("gives Compile with the whole log, however long", function()
    helpers.need_nvrtc(pending)
    local lines = { "__device__ void broken() {" }
    for index = 2, 60 do
      lines[index] = ("missing_%d();"):format(index)
    end
    local message = support.fails("Compile", device:compile(table.concat(lines, "\n") .. "}"))
    assert.matches('kernel.cu(2): error: identifier "missing_2" is undefined', message, 1, true)
    assert.matches('kernel.cu(60): error: identifier "missing_60"', message, 1, true)
  end)

  it("gives Compile for an unknown option, a zero byte, and options that make no PTX", function()
    helpers.need_nvrtc(pending)
    fails("Compile", "--frobnicate", device:compile(EMPTY, { options = { "--frobnicate" } }))
    fails("Compile", "line 2: a zero byte", device:compile("\n\0" .. EMPTY))
    fails("Compile", "no PTX", device:compile(EMPTY, { options = { "-dlto" } }))
    assert.equal("healthy", device:health())
  end)

  it("keeps warnings in the module's log", function()
    helpers.need_nvrtc(pending)
    assert.equal("", assert(device:compile(EMPTY)).log)
    local module <close> = assert(device:compile("__global__ void k() { int unused; }"))
    assert.matches("warning.*unused", module.log)
  end)

  it("compiles on several threads at once", function()
    helpers.need_nvrtc(pending)
    local threads = {}
    for index = 1, 3 do
      threads[index] = assert(gpumem.thread(function(own_device, name)
        return assert(own_device:compile(('extern "C" __global__ void %s() {}'):format(name)))
      end, device, "kernel_" .. index))
    end
    for index, thread in ipairs(threads) do
      assert.matches(": kernel_" .. index .. " on ", tostring(select(2, assert(thread:join()))))
    end
  end)

  it("raises on options of the wrong type", function()
    for text, options in pairs {
      ["unknown option 'flags'"] = { flags = {} },
      ["defines must be a table"] = { defines = "A=1" },
      ["the define A must be"] = { defines = { A = {} } },
      ["the define B must be"] = { defines = { B = math.huge } },
      ["a define's value holds a zero byte"] = { defines = { A = "\0" } },
      ["include_dirs must be a list"] = { include_dirs = { first = "." } },
      ["each of options must be a string"] = { options = { 3 } },
      ["cache must be a path or false"] = { cache = true },
    } do
      support.raises(text, device.compile, device, EMPTY, options)
    end
    support.raises("string expected", device.compile, device)
  end)
end)

describe("NVRTC", function()
  local TRY = ([[
    local device = assert(require("gpumem").device("sim"))
    local function is_loaded(name) return io.open("/proc/self/maps"):read("a"):match(name) end
    print(device:load_ptx(%q), is_loaded("libnvrtc"))
    print(device:compile(%q))
    print(is_loaded("libcuda%%.so"))
  ]]):format(helpers.ADD, EMPTY)

  local function try(variables)
    local run = support.lua(TRY, variables)
    assert.same({ 0, "" }, { run.status, run.stderr })
    return run.stdout:match("^(.-)\n(.*)\n(.-)\n$")
  end

  it("is not needed for PTX, and its absence is Unsupported with advice", function()
    for _, library in ipairs { "/nonexistent/libnvrtc.so.13", "libm.so.6" } do
      local loaded, compiled = try("GPUMEM_NVRTC=" .. library)
      assert.matches("^gpumem.module: add on sim", loaded)
      assert.matches("^nil\tUnsupported: .*GPUMEM_NVRTC.*conda%-forge.*pip", compiled)
      assert.matches(library, compiled, 1, true)
    end
  end)

  it("is loaded by the first compile, and does not load NVIDIA's driver", function()
    helpers.need_nvrtc(pending)
    local loaded, compiled, driver = try(("LD_LIBRARY_PATH=%s:$LD_LIBRARY_PATH"):format(
      support.quote(support.prefix .. "/spec/c/fake")))
    assert.matches("\tnil$", loaded)
    assert.matches("^gpumem.module: empty", compiled)
    assert.equal("nil", driver)
  end)
end)
