-- gpumem exec on programs that nvcc builds, for `./run check-exec`. That sets GPUMEM_SPEC_NVCC_12
-- and GPUMEM_SPEC_NVCC_13 to the toolkits' folders.

local json = require "dkjson"
local support = require "spec.support"

local SOURCES = support.root .. "/spec/emulate/programs/"

local function succeeds(command)
  local run = support.shell(command)
  assert.equal(0, run.status, run.stdout .. run.stderr)
  return run
end

local function line_of(name)
  local before = assert(support.read_file(SOURCES .. "features.cu"):match("^(.-)line: " .. name))
  return "features.cu:" .. select(2, before:gsub("\n", "")) + 1
end

local function exec(...)
  local run = support.cli("exec", "--json", "--timeout", "60", ...)
  return json.decode(run.stdout), run
end

local function assert_passes(...)
  local result, run = exec(...)
  assert.is_true(result.passed, run.stdout .. run.stderr)
  return run.stderr
end

local function assert_finds(parts, ...)
  local result, run = exec(...)
  assert.equal(1, run.status, run.stdout)
  assert.equal(1, #result.failures[1].findings, run.stdout)
  for _, part in ipairs(parts) do
    assert.matches(part, result.failures[1].findings[1].message, 1, true)
  end
end

local function assert_refuses(reason, program)
  local result, run = exec("--", program)
  assert.equal(2, run.status, run.stdout)
  assert.matches(reason, result.error, 1, true)
end

for _, major in ipairs { 12, 13 } do
  local toolkit = assert(os.getenv("GPUMEM_SPEC_NVCC_" .. major))
  local target = support.shell("ls -d " .. support.quote(toolkit) .. "/targets/*/include").stdout
    :match("(.*)/include\n") or toolkit

  -- Its RPATH leads to NVIDIA's own runtime, as that of a program built with conda does.
  local function build(name, flags)
    local program = support.temp_path("program")
    succeeds(("%s -g -lineinfo -I%s -L%s -L%s -Xlinker --disable-new-dtags,-rpath,%s %s -o %s %s")
      :format(support.quote(toolkit .. "/bin/nvcc"), support.quote(target .. "/include"),
        support.quote(target .. "/lib"), support.quote(target .. "/lib/stubs"),
        support.quote(target .. "/lib"), name and support.quote(SOURCES .. name) or "",
        support.quote(program), flags))
    return program
  end

  describe("a program of CUDA " .. major, function()
    local features

    lazy_setup(function()
      features = build("features.cu", "-O1 -cudart shared -arch=compute_80")
    end)

    it("has the declarations of the toolkit's headers", function()
      local checker = support.temp_path("checker")
      succeeds(support.command("c++", "-std=c++20", "-w", "-Isrc", "-I" .. target .. "/include",
        SOURCES .. "declarations.cpp", "-o", checker))
      succeeds(support.command(checker, target .. "/include/cudaTypedefs.h"))
    end)

    for case in ("symbols memory cooperative graphs polling host_atomics two_threads")
      :gmatch("%S+") do
      it("passes " .. case, function()
        assert_passes("--seeds", "2", "--", features, case)
      end)
    end

    it("has its bugs found, with the lines of host and kernel", function()
      assert_finds({ "OutOfBounds", "set<int>", line_of "overrun", line_of "set" },
        "--", features, "overrun")
      assert_finds({ "Race", line_of "set", "the host (" .. line_of "early read" },
        "--", features, "early_managed_read")
      assert_finds({ "UninitializedRead", "offset 396" }, "--", features, "last_unwritten")
      assert_finds({ line_of "too many", "cudaErrorInvalidConfiguration" },
        "--", features, "too_many_threads")
    end)

    it("reaches a peer", function()
      assert_passes("--gpus", "2", "--", features, "peers")
    end)

    it("is linked from several units", function()
      local flags = "-rdc=true -cudart shared -arch=sm_90 "
      local first = build("unit.cu", flags .. "-c -DFIRST")
      assert(os.rename(first, first .. ".o"))
      assert.equal("second\nfirst 204\n",
        assert_passes("--", build("unit.cu", flags .. support.quote(first .. ".o"))))
    end)

    it("is refused with the static runtime, or without PTX", function()
      local source = "-x cu " .. support.temp_file("empty.cu", [[
        __global__ void nothing() {}
        int main() { nothing<<<1, 1>>>(); return cudaDeviceSynchronize(); }]])
      assert_refuses("-cudart shared", build(nil, source))
      assert_refuses("-arch=sm_90",
        build(nil, "-cudart shared -gencode arch=compute_80,code=sm_80 " .. source))
      assert_passes("--", build(nil, "-cudart shared -Xfatbin -compress=false " .. source))
    end)

    if major == 13 then
      it("has a default stream for each thread, if it is built so", function()
        assert_finds({ "Race", "the default stream of thread 2" }, "--",
          build("features.cu", "-cudart shared -arch=compute_80 --default-stream per-thread"),
          "two_threads")
      end)

      it("uses Thrust", function()
        assert_passes("--", build("algorithms.cu", "-cudart shared -arch=compute_90"))
      end)

      it("compiles with NVRTC", function()
        assert.equal("hello\n",
          assert_passes("--", build("compiled.cpp", "-cudart none -lnvrtc -lcuda")))
      end)

      it("is the example, whose spec finds its bug", function()
        local folder = support.temp_path("example")
        succeeds(support.command("cmake", "-S", "examples/exec", "-B", folder,
          "-DCMAKE_CUDA_COMPILER=" .. toolkit .. "/bin/nvcc") .. " && "
          .. support.command("cmake", "--build", folder))
        local run = support.shell(support.command("env", "SMOOTH=" .. folder .. "/smooth",
          support.interpreter, "spec/runner.lua", "-o", "plainTerminal",
          "examples/exec/smooth_spec.lua"))
        assert.matches("2 successes / 1 failure /", run.stdout)
        assert.matches("Race: .*smooth%.cu:%d+.*__syncthreads", run.stdout)
      end)
    end
  end)
end
