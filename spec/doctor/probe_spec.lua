local doctor = require "spec.doctor.support"
local gpumem = require "gpumem"
local support = require "spec.support"

-- The names of the questions that did not get the simulator's answer, by status.
local function others(result)
  local by_status = {}
  for _, entry in ipairs(result.probe) do
    if entry.status ~= "same" then
      local earlier = by_status[entry.status]
      by_status[entry.status] = earlier and earlier .. " " .. entry.name or entry.name
    end
  end
  return by_status
end

describe("gpumem doctor --probe", function()
  it("gets from the simulator the answers that the manual gives", function()
    local result, named = doctor.json(doctor.NO_GPU, "--probe", "--device", "sim")
    assert.same({ true, {} }, { result.passed, others(result) })
    for name, answer in pairs {
      bad_ptx = "INVALID_PTX (218), and a log", future_ptx = "UNSUPPORTED_PTX_VERSION (222)",
      across_pages = "yes", pages_outlive_context = "yes", pool_outlives_context = "yes",
      pageable_write = "yes", unmap_waits = "yes", set_access_waits = "no",
      illegal_address = "ILLEGAL_ADDRESS (700)", misaligned = "MISALIGNED_ADDRESS (716)",
      trap = "LAUNCH_FAILED (719)", calls_after_fault = "none", set_current_after_fault = "success",
      callback_after_fault = "no", pinned = "yes", managed = "yes", odd_pitch = "yes",
      across_gpus = "yes", priority = "-5", pinned_copy_waits = "no", host_copy_waits = "yes",
      other_device_after_fault = "no, cuMemcpyHtoDAsync gave CUDA_ERROR_ILLEGAL_ADDRESS (700)",
      retain_after_assert = "no, cuDevicePrimaryCtxRetain gave CUDA_ERROR_ASSERT (710)",
    } do
      assert.equal(answer, named[name].answer, name)
    end
    local manual = support.read_file("docs/doctor.md")
    local relied_on = manual:match("\n%- gpumem relies on (.-)%.\n")
    for _, question in ipairs(gpumem._internal.doctor.questions()) do
      local name = "`" .. question.name .. "`"
      assert.truthy(manual:find(name, 1, true), name)
      assert.equal(question.relied_on, relied_on:find(name, 1, true) ~= nil, name)
    end
  end)

  it("skips on cpu the questions about waiting", function()
    local result = doctor.json(doctor.NO_GPU, "--probe")
    assert.same({ true, "cpu" }, { result.passed, result.device })
    assert.same({ skipped = "small_write_waits large_write_waits pinned_copy_waits "
      .. "host_copy_waits page_lock_waits free_waits unmap_waits set_access_waits load_waits "
      .. "unload_waits" }, others(result))
  end)

  it("says that a probe of cpu is none of a GPU", function()
    local run = doctor.run(doctor.NO_GPU, "--probe")
    assert.matches("questions to cpu: .*says nothing of a GPU", run.stdout)
  end)

  it("passes a driver that differs only where it may, and misuses it nowhere", function()
    local result, named, findings = doctor.json(doctor.contrary "other_codes", "--probe")
    assert.same({ true, "" }, { result.passed, findings })
    assert.same({ differs = "trap calls_after_fault",
      skipped = "across_gpus other_device_after_fault" }, others(result))
    assert.same({ "ILLEGAL_INSTRUCTION (715)", "LAUNCH_FAILED (719)" },
      { named.trap.answer, named.trap.simulator })
    assert.equal("cuMemRelease: success", named.calls_after_fault.answer)
  end)

  it("fails on an answer that gpumem relies on, and causes no fault under MPS", function()
    local run = doctor.run(doctor.contrary "packed mps", "--probe")
    assert.equal(1, run.status)
    assert.matches("DIFFERS +Are small allocations aligned to 256 bytes%?\n"
      .. " +cuda:0: +no, only to 16\n +simulator: yes\n +gpumem relies on", run.stdout)
    assert.matches("skipped +What does a trap give%? under MPS", run.stdout)
    assert.matches("1 different, 10 skipped, 0 failed", run.stdout)
  end)

  it("goes on after a question that crashes and one that hangs", function()
    local result, named = doctor.json(doctor.contrary "crashes hangs", "--probe", "--timeout",
      support.sanitized and 15 or 5)
    assert.is_false(result.passed)
    assert.matches("no answer in %d+ s", named.pool_trim.answer)
    assert.matches("signal 9", named.page_lock_waits.answer)
    assert.same({ "failed", "failed", "same" },
      { named.pool_trim.status, named.page_lock_waits.status, named.retain_after_assert.status })
  end)
end)
