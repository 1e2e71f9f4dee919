local gpumem = require "gpumem"
local helpers = require "spec.kernel.helpers"
local support = require "spec.support"

-- The doubles that the expressions give in a kernel that follows `head`.
local function evaluate(head, expressions, options)
  local device = support.device()
  local module <close> = assert(device:compile(([[
    %s
    __global__ void k(double *out) {
      const double values[] = {%s};
      for (double value : values) *out++ = value;
    }]]):format(head, "(double)" .. table.concat(expressions, ", (double)")), options))
  assert.equal("", module.log)
  local exec <close> = assert(gpumem.executor(device))
  local out <close> = assert(exec:storage(#expressions, "f64"))
  local kernel <close> = assert(module:kernel("k"))
  assert(exec:launch(kernel, {}, out))
  return out:read()
end

describe("the C library's headers", function()
  it("have C's values", function()
    helpers.need_nvrtc(pending)
    local expressions, expected = {}, {}
    for expression, value in pairs {
      INT8_MIN = -128, UINT16_MAX = 65535, INT32_MIN = -2 ^ 31, UINT64_MAX = 2 ^ 64,
      ["(INT64_C(1) << 40)"] = 2 ^ 40, ["sizeof(std::uintptr_t)"] = 8, ["(int8_t)255"] = -1,
      LONG_MIN = -2 ^ 63, UINT_MAX = 2 ^ 32 - 1, FLT_MAX = (2 - 2 ^ -23) * 2 ^ 127,
      FLT_MIN = 2 ^ -126, FLT_EPSILON = 2 ^ -23, FLT_TRUE_MIN = 2 ^ -149, FLT_MANT_DIG = 24,
      DBL_MAX = (2 - 2 ^ -52) * 2 ^ 1023, DBL_MIN = 2 ^ -1022, DBL_EPSILON = 2 ^ -52,
      INFINITY = math.huge, HUGE_VAL = math.huge, M_PI = math.pi, ["std::isnan(NAN)"] = 1,
      ["signbit(NAN)"] = 0, ["std::fabs(-2.5f)"] = 2.5, ["offsetof(float4, z)"] = 8,
    } do
      expressions[#expressions + 1], expected[#expected + 1] = expression, value
    end
    assert.same(expected, evaluate([[
      #include <stdint.h>
      #include <cmath>
      #include <float.h>
      #include <limits.h>
      #include <cstddef>
      #include <math.h>]], expressions))
  end)

  it("are not needed for INFINITY, and leave the name to a source that has its own", function()
    helpers.need_nvrtc(pending)
    assert.same({ -math.huge }, evaluate("", { "-INFINITY" }))
    assert.same({ 3 }, evaluate("enum { INFINITY = 3 };", { "INFINITY" }))
  end)

  it("give way to the user's", function()
    helpers.need_nvrtc(pending)
    local folder = support.temp_path("own")
    assert(os.execute(support.command("mkdir", "-p", folder)))
    support.write_file(folder .. "/math.h", "#define M_PI 3")
    assert.same({ 3, 127 }, evaluate("#include <stdint.h>\n#include <math.h>",
      { "M_PI", "INT8_MAX" }, { include_dirs = { folder } }))
  end)

  it("leave a header that nobody has, and other mistakes, to the compiler's log", function()
    helpers.need_nvrtc(pending)
    helpers.fails("Compile", '"absent.h"',
      support.device():compile("#include <stdint.h>\n#include <absent.h>"))
  end)

  it("agree with libcu++, before it and after it", function()
    helpers.need_nvrtc(pending)
    helpers.need_toolkit_headers(pending)
    if support.bundled and not support.device():compile("#include <cuda/std/cstdint>") then
      support.skip(pending, "tool", "libcu++ is not installed")
    end
    assert.same({ 2 ^ 31 - 1, 8 }, evaluate(
      "#include <stdint.h>\n#include <cuda/std/cstdint>\n#include <limits.h>",
      { "INT_MAX", "sizeof(cuda::std::int64_t)" }))
  end)
end)
