-- CUDA C that is in the cache already, since NVRTC would take a tenth of a second in each run.
local gpumem = require "gpumem"

local SOURCE = [[
#include "seven.h"
extern "C" __global__ void mark(int *out) { *out = SEVEN * FACTOR; }
]]

local cache

local function options(folder)
  return { cache = folder .. "/cache", include_dirs = { folder }, defines = { FACTOR = 6 } }
end

local function write(path, text)
  local file <close> = assert(io.open(path, "wb"))
  assert(file:write(text))
end

return {
  set_up = function(folder)
    write(folder .. "/seven.h", "#define SEVEN 7\n")
    local device <close> = assert(gpumem.simulator())
    local module <close>, message, kind = device:compile(SOURCE, options(folder))
    if kind == "Unsupported" and not os.getenv("GPUMEM_SPEC_CI") then
      io.stderr:write("compile: skipped: ", message, "\n")
      os.exit(77)
    end
    assert(module, message)
    local file <close> = assert(io.open(folder .. "/cache", "rb"))
    cache = file:read("a")
  end,
  -- NVRTC keeps a little of each compilation, and a refusal may lead to one.
  prepare = function(folder, is_reference)
    write(folder .. "/seven.h", "#define SEVEN 7\n")
    write(folder .. "/cache", is_reference and "" or cache)
  end,
  run = function(try, device, folder)
    local module <close> = try(device.compile, device, SOURCE, options(folder))
    assert(module.ptx:find("42"))
    try(module.kernel, module, "mark", { "out" })
  end,
}
