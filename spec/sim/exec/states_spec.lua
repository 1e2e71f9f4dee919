-- Each state of storage against each thing that can be done with it.

local gpumem = require "gpumem"
local helpers = require "spec.exec.helpers"
local support = require "spec.support"

local FP = "FailedPrecondition"

local ACTIONS = { "ensure_ready", "wait_ready", "input", "output", "write", "fill" }

local OUTCOMES = {
  uninitialized = { "NotReady", FP, FP, "recorded", "submitted", "submitted" },
  ready = { "ready", "ready", "ready", "recorded", "submitted", "submitted" },
  recorded = { "NotReady", FP, "recorded", "recorded", "submitted", "submitted" },
  captured = { "NotReady", FP, FP, FP, FP, FP },
  submitted = { "NotReady", "ready", "submitted", "recorded", "submitted", "submitted" },
  failed = { FP, FP, FP, FP, "submitted", "submitted" },
}

-- Unlike state(), this gives the simulator no reason to move on.
local function last_known_state(storage)
  return tostring(storage):match("B, (%a+)")
end

describe("storage that is", function()
  local sim, exec, shift, plan

  before_each(function()
    sim = assert(gpumem.simulator())
    exec, shift = assert(gpumem.executor(sim)), helpers.shifter(sim)
  end)

  local function storage_in(state)
    local x = helpers.blank(exec, 1)
    local function produce()
      assert(shift(exec, nil, x, 7))
    end
    if state == "captured" then
      plan = assert(exec:capture(produce))
    elseif state ~= "uninitialized" then
      produce()
    end
    if state == "failed" then
      sim:inject { call = "cuLaunchKernel", error = "LAUNCH_OUT_OF_RESOURCES" }
      support.fails("Driver", exec:flush())
    elseif state == "ready" or state == "submitted" then
      assert(exec:flush())
      assert(state == "submitted" or x:wait_ready())
    end
    assert.equal(state, last_known_state(x))
    return x
  end

  local function act(action, x)
    if action == "input" then
      return shift(exec, x, helpers.blank(exec, 1), 1)
    elseif action == "output" then
      return shift(exec, nil, x, 9)
    end
    return x[action](x, ({ write = { 9 }, fill = 9 })[action])
  end

  for state, outcomes in pairs(OUTCOMES) do
    for i, action in ipairs(ACTIONS) do
      local outcome = outcomes[i]
      it(("%s gives %s for %s"):format(state, outcome, action), function()
        local x = storage_in(state)
        if outcome:find("^%u") then
          local message = support.fails(outcome, act(action, x))
          assert.matches(state == "failed" and "LAUNCH_OUT_OF_RESOURCES" or state, message)
          assert.equal(state, last_known_state(x))
        else
          assert.is_true(act(action, x))
          assert.equal(outcome, last_known_state(x))
          assert.same({ i >= 4 and 9 or 7 }, x:read())
        end
        assert.same({}, sim:findings())
      end)
    end
  end

  it("submitted becomes ready by polling alone", function()
    local x = storage_in "submitted"
    assert.equal("submitted", x:state())
    for _ = 1, 20 do
      x:ensure_ready()
    end
    assert.same({ true, "ready" }, { x:ensure_ready(), x:state() })
  end)

  it("captured is submitted with its plan", function()
    local x = storage_in "captured"
    assert(plan:submit())
    assert.equal("submitted", x:state())
  end)

  it("failed fails what was to be made from it, and nothing else", function()
    local x, y, z = helpers.blank(exec, 1), helpers.blank(exec, 1), helpers.blank(exec, 1)
    assert(shift(exec, nil, x, 1) and shift(exec, x, y, 1) and shift(exec, nil, z, 3))
    sim:inject { call = "cuLaunchKernel", error = "OUT_OF_MEMORY" }
    support.fails("OutOfMemory", exec:flush())
    helpers.fails(FP, "cuLaunchKernel gave CUDA_ERROR_OUT_OF_MEMORY", y:read())
    assert.same({ "failed", { 3 }, "healthy" }, { x:state(), z:read(), sim:health() })
  end)

  it("read waits for its producer, and not for later work", function()
    for _, state in ipairs { "submitted", "recorded" } do
      local early, late = storage_in(state), helpers.blank(exec, 1)
      for _ = 1, 50 do
        assert(shift(exec, early, late, 1))
      end
      assert(state == "recorded" or exec:flush())
      assert.same({ { 7 }, "submitted" }, { early:read(), late:state() })
    end
  end)

  it("written, filled or reused waits for nothing, however large", function()
    local x, busy = assert(exec:upload(("x"):rep(3 << 20))), storage_in "submitted"
    local calls = support.calls_during(sim, function()
      assert(x:reuse(("y"):rep(3 << 20)) and x:write(("z"):rep(3 << 20)) and x:fill(1.5))
      assert(busy:write { 1 })
    end)
    for call in pairs(calls) do
      assert.not_matches("Synchronize", call)
    end
    assert.is_true(calls.cuMemHostAlloc > 0)
  end)
end)

describe("a block's write whose wait failed", function()
  it("still comes before a read of its storage", function()
    local sim <close> = assert(gpumem.simulator())
    local exec <close> = assert(gpumem.executor(sim))
    local x = helpers.words(exec, { 1 })
    local block = assert(x:block())
    sim:inject { call = "cuStreamSynchronize", error = "UNKNOWN" }
    support.fails("Driver", block:write(string.pack("I4", 2)))
    assert.same({ { 2 }, {} }, { x:read(), sim:findings() })
  end)
end)
