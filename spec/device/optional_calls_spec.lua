local support = require "spec.support"

describe("a driver that lacks optional calls", function()
  it("loses their features, and serves for the rest", function()
    local run = support.lua([[
      local gpumem = require "gpumem"
      local device = assert(gpumem.device "cuda")
      local block <close> = assert(gpumem.resource.pool(device):allocate(4))
      print(block:write "ping" and block:read())
      print((select(3, gpumem.resource.async(device))))
      print((select(2, device:stream():delay(1))))
    ]], "LD_LIBRARY_PATH=" .. support.quote(support.prefix .. "/spec/c/sparse"))
    assert.matches("^ping\nUnsupported\nDriver: cuLaunchHostFunc gave CUDA_ERROR_NOT_SUPPORTED",
      run.stdout .. run.stderr)
  end)
end)
