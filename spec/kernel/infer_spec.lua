local gpumem = require "gpumem"
local helpers = require "spec.kernel.helpers"
local support = require "spec.support"

local fails = helpers.fails

local function signature_of(module, name)
  local kernel <close> = assert(module:kernel(name))
  return tostring(kernel):match("%((.*)%)")
end

local TYPES = [[
#define KERNEL(name, T) extern "C" __global__ void __launch_bounds__(64) name(const T *x, T *y) {}
typedef const float *input;
using real = double;
enum Mode { A, B };
struct Pair { int a; float b; };
struct __half { unsigned short bits; };
struct __half2 { unsigned bits; };
template <class T, int N> struct Box { T v[N]; typedef const T *in; typedef T number; };
extern "C" {
__global__ void hidden(input /* float *no, */ x, real *__restrict__ const y, int n = (1, 2)) {}
__global__ void numbers(signed char, unsigned short, long, size_t, bool, __half, char, Mode) {}
__global__ void bytes(void *, const char *, unsigned char *, Pair *, Box<int, 2> *, Pair) {}
__global__ void nested(const float **, float *const *, const float (*)[4], const volatile int *) {}
__global__ void vectors(const float4 *, __half2 *, uchar3 *, ulonglong2 *, float2) {}
__global__ void nothing(void) {}
}
KERNEL(made, short)
namespace ns {
extern "C" __global__ void scoped(const unsigned *x) {}
__global__ void scale(float *x, float by) {}
template <class T, class... Rest> __global__ void each(const T *x, Rest... rest) {}
}
namespace { __global__ void unnamed(int *x) {} }
template <class B> __global__ void traits(typename B::in x, typename B::number n) {}
__global__ void twice(float *x) {}
__global__ void twice(const int *x) {}
extern "C" __global__ void both(const int *x, unsigned n) {}
__global__ void both(float *x) {}
// The text ends in a comment with a backslash \]]

local KERNELS = { "ns::each<float>", "ns::each<real, int, input>", "traits<Box<short, 1 + 2>>" }

local RUNS = [[
extern "C" __global__ void add(const float *x, float *y, float by) {
  y[threadIdx.x] = x[threadIdx.x] + by;
}
extern "C" __global__ void bump(float *y) { y[threadIdx.x] += 1; }
extern "C" __global__ void cheat(const float *x) { *(float *)x = 1; }
extern "C" __global__ void first(const void *x, char *y) { *y = *(const char *)x; }
namespace ns {
template <class T> __global__ void clash(T *x) { *x = threadIdx.x; }
__global__ void stop() { __trap(); }
}]]

describe("a signature from the source", function()
  local module

  -- Only a spec may skip, and not a before_each.
  local function compile(mark_pending)
    helpers.need_nvrtc(mark_pending)
    module = module or assert(support.device():compile(TYPES, { kernels = KERNELS }))
  end

  teardown(function()
    local _ <close> = module
  end)

  for name, expected in pairs {
    hidden = "in f32, inout f64, i32",
    numbers = "i8, u16, i64, u64, u8, f16, i8 or u8, i32 or u32",
    bytes = "inout, in, inout u8, inout, inout, struct",
    nested = "inout, in, in f32, in i32",
    vectors = "in f32, inout f16, inout u8, inout u64, struct",
    nothing = "",
    made = "in i16, inout i16",
    scoped = "in u32",
    unnamed = "inout i32",
    ["ns::scale"] = "inout f32, f32",
    ["ns::each<float>"] = "in f32",
    ["ns::each<real, int, input>"] = "in f64, i32, in f32",
    ["ns::each< double,int,float const * >"] = "in f64, i32, in f32",
    ["traits<Box<short, 1 + 2>>"] = "in i16, i16",
    ["twice(int const*)"] = "in i32",
    ["both(float *)"] = "inout f32",
    both = "inout or an integer, i32 or u32",
  } do
    it(("of %s is (%s)"):format(name, expected), function()
      compile(pending)
      assert.equal(expected, signature_of(module, name))
    end)
  end

  it("leaves the PTX and the log as the source has them", function()
    compile(pending)
    assert.is_nil((module.ptx .. module.log):find("gpumem_"))
  end)

  it("gives way to one that is given", function()
    compile(pending)
    local kernel <close> = assert(module:kernel("ns::scale", { "u64", "f32" }))
    assert.matches("ns::scale(u64, f32)", tostring(kernel), 1, true)
    assert.equal("_ZN2ns5scaleEPff", kernel.name)
  end)

  it("needs a name that fits one kernel, and lists the readable ones", function()
    compile(pending)
    local message = support.fails("InvalidArgument", module:kernel("twice"))
    assert.matches("2 kernels are named 'twice'; give one of twice(float*), twice(int const*)",
      message, 1, true)
    message = support.fails("InvalidArgument", module:kernel("ns::each<int>"))
    assert.matches("ns::each<float>.*option kernels", message)
    assert.is_nil(message:find("_Z"))
  end)

  it("refuses a name in the option kernels that the source lacks", function()
    compile(pending)
    local device = support.device()
    fails("Compile", "absent", device:compile("", { kernels = { "absent<int>" } }))
    support.raises("each of kernels must be a string", device.compile, device, "",
      { kernels = { 1 } })
  end)

  it("comes from the cache without compiling, as do the names", function()
    compile(pending)
    local compilations = require("gpumem_spec_hooks").compilations
    local before = compilations()
    local again <close> = assert(support.device():compile(TYPES, { kernels = KERNELS }))
    assert.equal("in f32, inout f64, i32", signature_of(again, "hidden"))
    assert.equal("in i16, i16", signature_of(again, KERNELS[3]))
    assert.equal(before, compilations())
  end)
end)

describe("a signature from the PTX", function()
  it("takes either sign, and a buffer or an address", function()
    local device = support.device()
    local add <close> = helpers.kernel(device, helpers.ADD, "add")
    local stream <close> = assert(device:stream())
    local x <close> = helpers.words(device, stream, { 5, 6 })
    assert(stream:launch(add, { block = 2 }, 2, -1, x))
    assert(stream:launch(add, { block = 2 }, 1, 0xFFFFFFFF, x.ptr))
    assert.same({ 3, 5 }, helpers.read_words(x))
    for _, amount in ipairs { 1 << 32, -(1 << 31) - 1, 0.5 } do
      fails("InvalidArgument", "(i32 or u32) cannot be", stream:launch(add, {}, 1, amount, x))
    end
  end)

  it("is refused where a number may be a float or an integer", function()
    local module <close> = assert(support.device():load_ptx(helpers.ptx [[
      .entry vague(.param .b32 a) { ret; }
      .entry clear(.param .f64 a, .param .b64 b, .param .align 4 .b8 c[4]) { ret; }]]))
    fails("InvalidArgument", "is .b32 in the PTX", module:kernel("vague"))
    assert.equal("f64, inout, struct", signature_of(module, "clear"))
  end)
end)

describe("a launch with an inferred signature", function()
  local function prepare(device)
    helpers.need_nvrtc(pending)
    local module = assert(device:compile(RUNS, { kernels = { "ns::clash<int>" } }))
    local exec = assert(gpumem.executor(device))
    return exec, function(name, threads, ...)
      local kernel <close> = assert(module:kernel(name))
      return exec:launch(kernel, { block = threads }, ...)
    end
  end

  -- The one finding of `run` on a simulator.
  local function finding(run)
    local sim <close> = assert(gpumem.simulator())
    local exec <close>, launch = prepare(sim)
    run(exec, launch)
    assert(exec:synchronize())
    local findings = sim:findings()
    assert.equal(1, #findings)
    return findings[1]
  end

  it("fills fresh storage, and updates a part of storage that has contents", function()
    local device = support.device()
    local exec <close>, launch = prepare(device)
    local x <close>, y = assert(exec:upload { 1, 2 }), assert(exec:storage(2))
    assert(launch("add", 2, x, y, 0.5))
    assert(launch("bump", 1, y))
    assert.same({ 2.5, 2.5 }, y:read())
    assert.same({}, device:findings())
  end)

  it("refuses storage of another dtype, an empty input and a part of an empty output", function()
    local exec <close>, launch = prepare(support.device())
    local x <close>, y = assert(exec:upload({ 1, 2 }, { dtype = "i32" })), assert(exec:storage(2))
    fails("InvalidArgument", "argument 1 of kernel 'add' points to f32, and the storage is i32",
      launch("add", 2, x, y, 0))
    local ones <close> = assert(exec:upload { 1, 1 })
    support.fails("FailedPrecondition", launch("add", 2, y, ones, 0))
    fails("FailedPrecondition", "partial view", launch("add", 1, ones, y:rows(1, 1), 0))
    assert.equal("uninitialized", y:state())
  end)

  it("takes any dtype for void and char", function()
    local exec <close>, launch = prepare(support.device())
    local x <close> = assert(exec:upload({ 7 }, { dtype = "i64" }))
    local y <close> = assert(exec:upload({ 0 }, { dtype = "u16" }))
    assert(launch("first", 1, x, y))
    assert.same({ 7 }, y:read())
  end)

  it("is a finding if it leaves a part of fresh storage unwritten", function()
    local found = finding(function(exec, launch)
      assert(launch("add", 1, exec:upload { 1, 2 }, exec:storage(2), 0))
    end)
    assert.equal("AccessMisuse", found.kind)
    assert.equal(4, found.offset)
    assert.matches("fill the storage first", found.message, 1, true)
  end)

  it("is a finding if it reads fresh storage", function()
    assert.equal("UninitializedRead", finding(function(exec, launch)
      assert(launch("bump", 2, exec:storage(2)))
    end).kind)
  end)

  it("is a finding if it stores through a pointer to const", function()
    assert.equal("AccessMisuse", finding(function(exec, launch)
      assert(launch("cheat", 1, exec:upload { 1 }))
    end).kind)
  end)

  it("has its readable name in findings and faults", function()
    local found = finding(function(exec, launch)
      assert(launch("ns::clash<int>", 64, exec:storage(1, "i32")))
    end)
    assert.equal("ns::clash<int>", found.kernel)
    assert.matches("kernel 'ns::clash<int>'", found.message, 1, true)
    local exec <close>, launch = prepare(assert(gpumem.simulator()))
    assert(launch("ns::stop", 1))
    fails("Poisoned", "kernel 'ns::stop'", exec:synchronize())
  end)
end)

describe("a launch with the other kind of buffer", function()
  it("says what to call", function()
    local device = support.device()
    local add <close> = helpers.add_kernel(device)
    local exec <close> = assert(gpumem.executor(device))
    local stream <close>, x = exec.stream, assert(exec:upload { 1 })
    support.raises("call exec:launch, or pass storage:block()", stream.launch, stream, add, {},
      1, 1, x)
    local block <close> = assert(x:block())
    support.raises("call stream:launch, or pass exec:adopt(block)", exec.launch, exec, add, {},
      1, 1, block)
  end)
end)
