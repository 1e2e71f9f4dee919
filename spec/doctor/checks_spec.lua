local doctor = require "spec.doctor.support"
local gpumem = require "gpumem"
local support = require "spec.support"

local function assert_check(check, status, detail, advice)
  assert.equal(status, check.status, check.detail)
  assert.matches(detail, check.detail)
  assert.matches(advice or "^$", check.advice or "")
end

describe("gpumem doctor", function()
  it("passes without a GPU, says why the default is cpu, and creates no cache", function()
    local home = support.temp_path("home")
    local result, checks =
      doctor.json(doctor.NO_GPU .. " CUDA_VISIBLE_DEVICES=7 XDG_CACHE_HOME=" .. home)
    assert.same({ true, "cpu", "cpu" }, { result.passed, result.default_device, result.device })
    assert_check(checks.driver, "missing", "sees no GPU", "CUDA_VISIBLE_DEVICES is '7'")
    assert_check(checks.default, "ok", "^cpu, because there is no GPU")
    assert_check(checks.trial, "ok", "^cpu ran")
    assert_check(checks.blas, "ok", "^OpenBLAS %d.*/")
    assert_check(checks.cache, "ok", "home/gpumem/kernels.cache, to be made")
    assert.is_nil(io.open(home))
    assert.equal(pcall(require, "lyaml") and "ok" or "missing", checks.lyaml.status)
    local can_compile = gpumem.simulator():compile("", { cache = false }) ~= nil
    assert.equal(can_compile, checks.nvrtc.detail:find("^%d+%.%d+, /") ~= nil)
  end)

  it("describes a driver and its GPU, and makes that the default", function()
    local result, checks = doctor.json(doctor.STANDIN)
    assert.same({ true, "cuda:0", 13000 },
      { result.passed, result.default_device, result.driver.version })
    assert_check(checks.driver, "ok", "^for CUDA 13.0, /.*/gpumem%-exec/libcuda.so.1$")
    assert_check(checks["cuda:0"], "ok", "^gpumem stand%-in, 80 GiB, compute capability 9.0$")
    assert_check(checks.trial, "ok", "^cuda:0 ran a pool, a built%-in operation")
  end)

  it("says what an old GPU lacks", function()
    local _, checks = doctor.json(doctor.contrary "old", "--device", "cuda")
    assert_check(checks["cuda:0"], "missing", "capability 7.0",
      "need compute capability 7.5.*segments")
    assert_check(checks.trial, "ok", "^cuda ran a pool and copies")
  end)

  it("fails on a GPU that another process has to itself, and asks it only one question", function()
    local result, named = doctor.json(doctor.contrary "taken", "--probe")
    assert.is_false(result.passed)
    assert_check(named["cuda:0"], "missing", "stand%-in", "EXCLUSIVE_PROCESS")
    assert_check(named.trial, "broken", "DEVICE_UNAVAILABLE %(46%).*exclusive", "--device")
    assert.same({ "failed", "skipped" }, { named.basics.status, named.trap.status })
  end)

  it("fails on a broken driver, with no default and nothing probed", function()
    local run = doctor.run(doctor.failing(803), "--probe")
    assert.equal(1, run.status)
    assert.matches("BROKEN +driver +cuInit gave .*DRIVER_MISMATCH.*reboot", run.stdout)
    assert.matches("BROKEN +default +none, because the driver is broken", run.stdout)
    assert.matches("Nothing was probed", run.stdout)
  end)

  it("survives a driver that crashes, and follows GPUMEM_DEVICE", function()
    local result, checks = doctor.json(doctor.contrary "dies_at_once" .. " GPUMEM_DEVICE=sim")
    assert_check(checks.driver, "broken", "signal 9", "nvidia%-smi")
    assert_check(checks.default, "ok", "^sim, because GPUMEM_DEVICE names it")
    assert.equal("sim", result.device)
  end)

  it("calls broken what a variable names in vain, and says why the cache is of no use", function()
    local file = support.temp_file("file", "")
    local _, checks = doctor.json(doctor.NO_GPU .. " GPUMEM_DEVICE=cuda:3 "
      .. ("GPUMEM_NVRTC=%s GPUMEM_OPENBLAS=%s XDG_CACHE_HOME=%s"):format(file, file, file))
    assert_check(checks.default, "broken", "'cuda:3' and there is no such device", "^Unset it")
    assert_check(checks.nvrtc, "broken", "GPUMEM_NVRTC names none", "^To get it")
    assert_check(checks.blas, "broken", "needs OpenBLAS", "^Install it")
    assert_check(checks.cache, "missing", "file is not a folder", "XDG_CACHE_HOME")
  end)

  it("blames nothing else when no worker can start", function()
    local result, checks = doctor.json(doctor.STANDIN .. " GPUMEM_INTERPRETER=/nonexistent")
    assert_check(checks.workers, "broken", "/nonexistent", "GPUMEM_INTERPRETER")
    assert.equal(1, #result.checks)
  end)

  it("refuses bad usage", function()
    for option, value in pairs { ["--device"] = "gpu", ["--timeout"] = "0" } do
      local run = doctor.run("", option, value)
      assert.equal(2, run.status)
      assert.matches("'" .. value .. "'", run.stderr)
    end
  end)
end)
