-- The stand-in libcuda.so.1 as a file, and as gpumem's loader meets it.

local support = require "spec.support"

local folder = support.prefix .. "/standin"

local function sorted(text, pattern)
  local words = {}
  for word in text:gmatch(pattern) do
    words[#words + 1] = word
  end
  table.sort(words)
  return words
end

describe("the stand-in driver", function()
  it("is the cuda device, and the default one, when it is on the library path", function()
    local run = support.lua([[
      local info = assert(require("gpumem").device()):info()
      print(info.backend, info.name)
    ]], "GPUMEM_DEVICE= LD_LIBRARY_PATH=" .. support.quote(folder))
    assert.same({ "cuda\tgpumem stand-in\n", "" }, { run.stdout, run.stderr })
  end)

  it("exports the two lists of calls, and nothing else", function()
    local lists = support.read_file("src/driver/calls.h")
      .. support.read_file("spec/standin/calls.h")
    local symbols = support.shell(
      support.command("nm", "-D", "--defined-only", folder .. "/libcuda.so.1")).stdout
    assert.same(sorted(lists, "X%(cu%w+, (cu[%w_]+),"), sorted(symbols, " (%S+)\n"))
  end)

  it("is not installed", function()
    local run = support.shell(
      support.command("cmake", "--install", support.prefix, "--prefix", support.temp_path()))
    assert.matches("/gpumem%.so", run.stdout)
    assert.not_matches("libcuda", run.stdout)
  end)
end)
