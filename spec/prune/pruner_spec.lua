local layers = require "spec.prune.support"
local prune = require "gpumem.prune"
local support = require "spec.support"

describe("a pruner", function()
  local on = layers.fixture(before_each, after_each)

  local function random(rows, columns)
    return layers.upload(on.exec, layers.distinct(rows, columns))
  end

  it("prunes at its schedule's steps, as far as the schedule says", function()
    local weights = { a = random(4, 10), b = random(10, 6) }
    local pruner = assert(prune.pruner(on.exec, weights, {
      schedule = prune.schedule.gradual {
        start_step = 2, end_step = 7, initial_sparsity = 0.1, final_sparsity = 0.6, frequency = 2,
      },
    }))
    local counts = {}
    for step = 0, 8 do
      local report = pruner:step(step)
      counts[#counts + 1] = report and report.pruned
      if report then
        assert.same({ 100, layers.zeros(weights.a), layers.zeros(weights.b) },
          { report.total, report.layers.a.pruned, report.layers.b.pruned })
      end
    end
    assert.same({ false, false, 10, false, 30, false, 50, 60, false }, counts)
    assert.equal("gpumem.pruner: 2 weights, magnitude, at 60%", tostring(pruner))
    assert.equal(60, pruner:step(2).pruned)
  end)

  it("catches up, once, on the steps that the loop skipped", function()
    local function counts(schedule, ...)
      local pruner = assert(prune.pruner(on.exec, { w = random(10, 10) }, { schedule = schedule }))
      local found = {}
      for i, step in ipairs { ... } do
        local report = pruner:step(step)
        found[i] = report and report.pruned
      end
      return found
    end
    assert.same({ false, 10, false, 30, 45, false }, counts({
      type = "gradual", start_step = 5, end_step = 50, final_sparsity = 0.45, frequency = 10,
    }, 4, 16, 24, 44, 1000, 1001))
    assert.same({ false, 50, false }, counts({ type = "one_shot", step = 3 }, 2, 4, 6))
    assert.same({ 80, false },
      counts({ type = "cubic", end_step = 9, final_sparsity = 0.8 }, 10, 11))
  end)

  it("catches up on a step that failed", function()
    local pruner = assert(prune.pruner(on.exec, { w = random(2, 2) }, { method = "wanda" }))
    support.fails("InvalidArgument", pruner:step(0))
    assert.equal(2, pruner:step(1, { calibration = { w = { activations = random(3, 2) } } }).pruned)
  end)

  it("takes one shot to the config's target", function()
    local pruner = assert(prune.pruner(on.exec, { w = random(4, 10) },
      { target_sparsity = 0.3, schedule = { type = "one_shot", step = 5 } }))
    assert.is_false(pruner:step(4))
    assert.equal(0.3, pruner:step(5).sparsity)
  end)

  for _, method in ipairs { "magnitude", "wanda", "sparse_gpt" } do
    it("never un-prunes with " .. method .. ", and ends at the final sparsity", function()
      if method == "sparse_gpt" then
        layers.need_openblas(pending)
      end
      local weight = random(140, 4)
      local pruner = assert(prune.pruner(on.exec, { w = weight }, {
        method = method, schedule = prune.schedule.cubic { end_step = 4, final_sparsity = 0.75 },
      }))
      local before, regrown = weight:read(), 0
      for step = 0, 4 do
        local report = assert(pruner:step(step,
          { calibration = { w = { activations = random(6, 140), transposed = true } } }))
        local after = weight:read()
        for i, value in ipairs(after) do
          regrown = regrown + (before[i] == 0 and value ~= 0 and 1 or 0)
        end
        assert.same({ 0, report.pruned }, { regrown, layers.zeros(weight) })
        before = after
      end
      assert.equal(420, layers.zeros(weight))
    end)
  end

  it("leaves the embeddings and the output head dense under 2:4, unless told not to", function()
    local weights = {
      ["lm_head.weight"] = random(4, 8), ["model.embed_tokens.weight"] = random(4, 8),
      ["model.layers.0.mlp.up_proj.weight"] = random(4, 8),
    }
    local report = assert(prune.pruner(on.exec, weights, { pattern = "2:4" }):step(0))
    assert.same({ "lm_head.weight", "model.embed_tokens.weight" }, report.skipped)
    assert.same({ 16, 0 }, { report.pruned, layers.zeros(weights["lm_head.weight"]) })
    assert(prune.pruner(on.exec, weights, { pattern = "2:4", skip_embed_layers = false }):step(0))
    assert.equal(16, layers.zeros(weights["lm_head.weight"]))
  end)

  it("leaves routers dense, whatever the config says of embeddings", function()
    local weights = { ["0.mlp.gate.weight"] = random(4, 8), ["0.mlp.up.weight"] = random(4, 8) }
    local report = assert(prune.pruner(on.exec, weights, { skip_embed_layers = false }):step(0))
    assert.same({ { "0.mlp.gate.weight" }, 16 }, { report.skipped, report.pruned })
  end)

  it("names the tensor whose calibration has a NaN or is missing, and prunes no other", function()
    local weights = { a = random(2, 2), b = random(2, 2) }
    local pruner = assert(prune.pruner(on.exec, weights, { method = "wanda" }))
    local calibration = { a = { activations = random(3, 2) } }
    assert.matches("^InvalidArgument: b: wanda needs calibration",
      support.fails("InvalidArgument", pruner:step(0, { calibration = calibration })))
    calibration.b = { activations = on.exec:upload({ 1, 0 / 0 }, { shape = { 1, 2 } }) }
    assert.matches("^InvalidArgument: b: the calibration has a NaN",
      support.fails("InvalidArgument", pruner:step(0, { calibration = calibration })))
    assert.equal(0, layers.zeros(weights.a))
    calibration.b = calibration.a
    assert.equal(4, pruner:step(0, { calibration = calibration }).pruned)
  end)

  it("closes, and leaves its weights open", function()
    local weight = random(2, 2)
    local pruner <close> = assert(prune.pruner(on.exec, { w = weight }))
    assert.is_true(pruner:close())
    support.raises("closed gpumem.pruner", pruner.step, pruner, 0)
    assert.equal(0, layers.zeros(weight))
  end)

  it("refuses an invalid config, and raises on misuse", function()
    support.fails("InvalidArgument", prune.pruner(on.exec, {}, { pattern = "5:4" }))
    support.raises("'w' must be a storage", prune.pruner, on.exec, { w = {} }, {})
    local pruner = assert(prune.pruner(on.exec, { w = random(2, 2) }, {}))
    support.raises("the step must be a number", pruner.step, pruner)
    support.raises("unknown option 'w'", pruner.step, pruner, 0, { w = {} })
    support.raises("calibration['w']: unknown option 'x'", pruner.step, pruner, 0,
      { calibration = { w = { x = 1 } } })
  end)
end)
