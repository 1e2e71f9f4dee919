-- The stand-in libcuda.so.1 as a file, and as gpumem's loader meets it.

local support = require "spec.support"

local folder = support.prefix .. "/lib/gpumem-exec"

describe("the stand-in driver", function()
  it("is the cuda device, and the default one, when it is on the library path", function()
    local run = support.lua([[
      local info = assert(require("gpumem").device()):info()
      print(info.backend, info.name)
    ]], "GPUMEM_DEVICE= LD_LIBRARY_PATH=" .. support.quote(folder))
    assert.same({ "cuda\tgpumem stand-in\n", "" }, { run.stdout, run.stderr })
  end)

  it("exports every call that has a row, and keeps the runtime free of other libraries", function()
    for library, rows in pairs {
      ["libcuda.so.1"] = "driver_calls.h", ["libcudart.so.12"] = "runtime_calls.h",
    } do
      local symbols = support.shell(support.command("nm", "-Dj", folder .. "/" .. library)).stdout
      for name, suffix in support.read_file("src/emulate/" .. rows)
        :gmatch("\nCALL%((%w+), ?(_?v?%d?)") do
        assert.matches("\n" .. name .. suffix .. "[@\n]", symbols)
      end
    end
    local needs =
      support.shell(support.command("readelf", "-d", folder .. "/libcudart.so.13")).stdout
    for library in needs:gmatch("Shared library: %[(.-)%]") do
      assert.matches("^lib%a+%.so%.[0-6]$", library)
      assert.is_nil(library:find("gpumem") or library:find("cuda") or library:find("san"))
    end
  end)
end)
