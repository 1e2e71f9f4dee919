-- device:compile and its cache.

local gpumem = require "gpumem"
local helpers = require "spec.kernel.helpers"
local support = require "spec.support"

local SOURCE = 'extern "C" __global__ void get(int *out) { *out = VALUE; }\n'

describe("compiling", function()
  local device, cache, folder

  -- Whether the compiler ran, and the constant that the kernel stores.
  local function compile(source, options)
    options = options or {}
    options.cache = options.cache == nil and cache or options.cache
    local before = require("gpumem_spec_hooks").compilations()
    local module <close> = assert(device:compile(source, options))
    return require("gpumem_spec_hooks").compilations() > before,
      tonumber(module.ptx:match(", (%d+);"))
  end

  local function header(name, text)
    support.write_file(folder .. "/" .. name, text)
  end

  before_each(function()
    device = support.device()
    cache, folder = support.temp_path("cache"), support.temp_path("include")
    assert(os.execute(support.command("mkdir", "-p", folder .. "/first", folder .. "/second")))
  end)

  it("in a second process compiles nothing, toolkit headers and all", function()
    helpers.need_nvrtc(pending)
    local script = ([[
      local gpumem = require "gpumem"
      local sim = gpumem.simulator()
      local module = assert(sim:compile(%q, { defines = { VALUE = 42 } }))
      local stream = sim:stream()
      local out = gpumem.resource.pool(sim):allocate(4, stream)
      assert(stream:launch(module:kernel("get", { "out" }), { grid = 1, block = 1 }, out))
      print(require("gpumem_spec_hooks").compilations(), (string.unpack("i4", out:read())))
    ]]):format("#include <cuda_fp16.h>\n" .. SOURCE)
    local variable = "XDG_CACHE_HOME=" .. support.quote(folder)
    assert.equal("1\t42\n", support.lua(script, variable).stdout)
    assert.equal("0\t42\n", support.lua(script, variable).stdout)
    assert.equal(1, #gpumem.cache(folder .. "/gpumem/kernels.cache"))
  end)

  it("misses when the source, a define, an option or the architecture changes", function()
    helpers.need_nvrtc(pending)
    for _, misses in ipairs { true, false } do
      assert.same({ misses, 1 }, { compile(SOURCE, { defines = { VALUE = 1 } }) })
      assert.same({ misses, 2 }, { compile(SOURCE, { defines = { VALUE = 2 } }) })
      assert.same({ misses, 3 }, { compile("#define VALUE 3\n" .. SOURCE) })
      assert.same({ misses, 4 }, { compile(SOURCE, { options = { "-DVALUE=4" } }) })
      assert.same({ misses, 750 },
        { compile(SOURCE, { options = { "-DVALUE=__CUDA_ARCH__", "-arch=sm_75" } }) })
      assert.same({ misses, 900 }, { compile(SOURCE, { options = { "-DVALUE=__CUDA_ARCH__" } }) })
    end
  end)

  it("misses when the compiler is another build", function()
    helpers.need_nvrtc(pending)
    local library = support.read_file("/proc/self/maps"):match("(/%S*libnvrtc%.so%S*)")
    local copy = folder .. "/libnvrtc.so"
    assert(os.execute(("cp %s %s && ln -s %s/libnvrtc-builtins.so.* %s"):format(
      support.quote(library), support.quote(copy), support.quote(library:match("(.*)/")),
      support.quote(folder))))
    local function compilations()
      return support.lua(([[
        local gpumem = require "gpumem"
        assert(gpumem.simulator():compile(%q, { cache = %q }))
        io.write(require("gpumem_spec_hooks").compilations())
      ]]):format("#define VALUE 1\n" .. SOURCE, cache),
        "GPUMEM_NVRTC=" .. support.quote(copy)).stdout
    end
    assert.same({ "1", "0" }, { compilations(), compilations() })
    assert(os.execute(support.command("touch", "-d", "2020-01-01", copy)))
    assert.equal("1", compilations())
    os.remove(copy)
  end)

  it("misses when a nested header changes, or a new one shadows it", function()
    helpers.need_nvrtc(pending)
    local function again()
      return { compile('#include "outer.h"\n' .. SOURCE,
        { include_dirs = { folder .. "/first", folder .. "/second" } }) }
    end
    header("second/outer.h", '#pragma once\n#include "outer.h"\n # include <inner.h>\n')
    header("second/inner.h", "#define VALUE 5")
    assert.same({ { true, 5 }, { false, 5 } }, { again(), again() })
    header("second/inner.h", "#define VALUE 6")
    assert.same({ true, 6 }, again())
    header("first/inner.h", "#define VALUE 7")
    assert.same({ { true, 7 }, { false, 7 } }, { again(), again() })
  end)

  it("follows the headers that NVRTC's own options bring in", function()
    helpers.need_nvrtc(pending)
    for value = 8, 9 do
      header("value.h", "#define VALUE " .. value)
      assert.same({ true, value },
        { compile(SOURCE, { options = { "-I" .. folder, "--pre-include=value.h" } }) })
    end
  end)

  it("sees a header however its folder and its #include are spelt", function()
    helpers.need_nvrtc(pending)
    for _, case in ipairs {
      { '#include "v.h"', { options = { " -I" .. folder .. " " } } },
      { '#include "v.h"', { include_dirs = { folder .. " " } } },
      { '#inc\\\nlude "v\\\r\n.h"' }, { "#/**/include N" }, { "#\\\ninclude N" }, { "%:include N" },
    } do
      for value = 11, 12 do
        header("v.h", "#define VALUE " .. value)
        local source = '#define N "v.h"\n' .. case[1] .. "\n" .. SOURCE
        assert.same({ true, value }, { compile(source, case[2] or { include_dirs = { folder } }) })
      end
    end
  end)

  it("keeps nothing that it cannot key, that failed, or when told not to", function()
    helpers.need_nvrtc(pending)
    header("value.h", "#define VALUE 1")
    for _ = 1, 2 do
      assert.is_true(compile('#define NAME "value.h"\n#include NAME\n' .. SOURCE,
        { include_dirs = { folder } }))
      assert.is_true(compile(SOURCE, { defines = { VALUE = 1 }, cache = false }))
      support.fails("Compile", device:compile(SOURCE, { cache = cache }))
    end
    assert.equal(0, #gpumem.cache(cache))
  end)

  it("compiles again over an entry that makes no sense", function()
    helpers.need_nvrtc(pending)
    assert.is_true(compile("#define VALUE 1\n" .. SOURCE))
    local store <close> = gpumem.cache(cache)
    for key in pairs(store) do
      assert(store:put(key, "nonsense, and long enough"))
    end
    assert.same({ true, 1 }, { compile("#define VALUE 1\n" .. SOURCE) })
  end)

  it("works over a cache that cannot be used, with one warning", function()
    helpers.need_nvrtc(pending)
    local run = support.lua(([[
      warn("@on")
      local sim = require("gpumem").simulator()
      for value = 1, 2 do assert(sim:compile(%q, { defines = { VALUE = value } })) end
    ]]):format(SOURCE), "XDG_CACHE_HOME=/dev/null")
    assert.equal(0, run.status)
    assert.matches("^Lua warning: gpumem: [^\n]*Not a directory\n$", run.stderr)
  end)
end)
