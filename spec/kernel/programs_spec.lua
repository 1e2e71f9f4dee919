-- CUDA C kernels of many kinds, each held to a reference in plain C.

local helpers = require "spec.kernel.helpers"
local reference = require "spec.kernel.reference"
local support = require "spec.support"

describe("a CUDA C kernel gives the results of plain C when it", function()
  for _, family in ipairs { "cooperation", "atomics", "arithmetic", "structure" } do
    for _, program in ipairs(require("spec.kernel.programs." .. family)) do
      it(program.does, function()
        helpers.need_nvrtc(pending)
        helpers.need_cc(pending)
        if program.cuda:find("#include") then
          helpers.need_toolkit_headers(pending)
        end
        local device <close> = support.device()
        reference.check(device, program)
      end)
    end
  end

  it("calls printf", function()
    helpers.need_nvrtc(pending)
    helpers.need_cc(pending)
    local call = [[
      printf("%d|%5u|%-4x|%lld|%c|%s|%.3f|%e|%%\n", -i, i * 7, 255 - i, -(1LL << 40) * i, 'a' + i,
             i % 2 ? "odd" : "even", i / 3.0f, i * 1e10);
    ]]
    local source = support.temp_file("reference.c",
      ("#include <stdio.h>\nint main(void) { for (int i = 0; i < 3; i++) %s }"):format(call))
    local binary = support.temp_path("reference")
    local expected = support.shell(support.command("cc", source, "-o", binary) .. " && "
      .. support.quote(binary))
    assert.matches("^0|    0|ff  |0|a|even|", expected.stdout)
    assert.same(expected, support.lua(([[
      local device = assert(require("gpumem").device(os.getenv("GPUMEM_DEVICE") or "sim"))
      local say = assert(assert(device:compile(%q)):kernel("say", { "i32" }))
      local stream = assert(device:stream())
      for i = 0, 2 do
        assert(stream:launch(say, {}, i))
      end
      assert(stream:synchronize())
    ]]):format(('extern "C" __global__ void say(int i) { %s }'):format(call))))
  end)
end)
