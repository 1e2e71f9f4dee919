local schedule = require("gpumem.prune").schedule
local support = require "spec.support"

local function pruning_steps(subject, last)
  local steps = {}
  for step = -2, last do
    steps[#steps + 1] = subject:should_prune_at_step(step) and step or nil
  end
  return steps
end

local function gradual(frequency)
  return schedule.gradual {
    start_step = 10, end_step = 35, initial_sparsity = 0.1, final_sparsity = 0.6,
    frequency = frequency,
  }
end

describe("a schedule", function()
  it("that is one-shot prunes once, and is complete after that step", function()
    local once = schedule.one_shot { step = 3 }
    assert.same({ 3 }, pruning_steps(once, 9))
    assert.same({ 0, 1, 1 },
      { once:sparsity_at_step(2), once:sparsity_at_step(3), once:sparsity_at_step(4) })
    assert.same({ false, true }, { once:is_complete(3), once:is_complete(4) })
    assert.equal(1, once:num_pruning_steps())
    assert.equal(0, schedule.one_shot().step)
  end)

  it("that is gradual holds its initial sparsity before, and its final one after", function()
    for step, sparsity in pairs { [0] = 0.1, [10] = 0.1, [20] = 0.3, [35] = 0.6, [99] = 0.6 } do
      assert.near(sparsity, gradual(10):sparsity_at_step(step), 1e-12)
    end
    assert.same({ false, true }, { gradual(10):is_complete(35), gradual(10):is_complete(36) })
  end)

  it("that is gradual always prunes at its end", function()
    assert.same({ 10, 20, 30, 35 }, pruning_steps(gradual(10), 60))
    assert.same({ 10, 35 }, pruning_steps(gradual(0), 60))
    assert.same({ 10, 35 }, pruning_steps(gradual(1000), 60))
  end)

  it("that is cubic starts from zero at its own start", function()
    local cubic = schedule.cubic { start_step = 10, end_step = 14, final_sparsity = 0.8 }
    assert.same({ 10, 11, 12, 13, 14 }, pruning_steps(cubic, 30))
    for step, sparsity in pairs { [9] = 0, [10] = 0, [12] = 0.7, [14] = 0.8, [15] = 0.8 } do
      assert.near(sparsity, cubic:sparsity_at_step(step), 1e-12)
    end
  end)

  it("counts exactly the steps that prune", function()
    for last = 0, 12 do
      for frequency = 0, 12 do
        local subject = schedule.gradual {
          start_step = 2, end_step = last, final_sparsity = 0.5, frequency = frequency,
        }
        assert.equal(#pruning_steps(subject, 30), subject:num_pruning_steps())
      end
    end
  end)

  it("is built from any values, and names the wrong one when validated", function()
    for field, wrong in pairs {
      start_step = { -1, 1.5, "0" },
      end_step = { 5, 4, math.huge },
      initial_sparsity = { -0.1, 0 / 0 },
      final_sparsity = { 1.01, false },
      frequency = { -1 },
    } do
      for _, value in ipairs(wrong) do
        local given = { start_step = 5, end_step = 9, final_sparsity = 1 }
        assert.is_true(schedule.gradual(given):validate())
        given[field] = value
        assert.matches("schedule." .. field .. " must be",
          support.fails("InvalidArgument", schedule.gradual(given):validate()))
      end
    end
    assert.matches("final_sparsity is missing",
      support.fails("InvalidArgument", schedule.cubic { end_step = 9 }:validate()))
  end)

  it("raises on an unknown field, and on a step that is no number", function()
    support.raises("unknown field 'schedule.frequency'", schedule.cubic, { frequency = 2 })
    support.raises("the step must be a number", gradual(1).sparsity_at_step, gradual(1), "3")
    support.raises("end_step is missing", gradual(1).is_complete, schedule.cubic {}, 3)
  end)

  it("gives no figure from a field that is missing or makes no sense", function()
    local aimless = schedule.cubic { end_step = 9 }
    support.raises("final_sparsity is missing", aimless.sparsity_at_step, aimless, 3)
    support.raises("frequency must be", aimless.num_pruning_steps, gradual(-1))
  end)

  it("describes itself", function()
    assert.equal("gpumem.schedule: one_shot (step 7)", tostring(schedule.one_shot { step = 7.0 }))
  end)
end)
