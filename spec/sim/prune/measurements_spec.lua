-- Each performance assertion, on a run that keeps it and on one that does not.

local golden = require "gpumem.golden"
local gpumem = require "gpumem"
local layers = require "spec.prune.support"
local prune = require "gpumem.prune"

describe("the measurement", function()
  local sim, exec

  before_each(function()
    math.randomseed(1)
    sim = sim or assert(gpumem.simulator())
    exec = assert(gpumem.executor(sim))
  end)

  after_each(function()
    assert(exec:close())
  end)

  local function random(rows, columns)
    return layers.upload(exec, layers.distinct(rows, columns))
  end

  local function ticking(seconds)
    local now = 0
    return function()
      now = now + seconds
      return now
    end
  end

  local function measure(weight, config, options)
    options = options or {}
    options.clock = options.clock or ticking(0.001)
    return assert(prune.layer(exec, weight or random(4, 8), config or {}, options)).measurements
  end

  -- Whether the run passes, and the names of the assertions that it violates.
  local function verdict(measurements, assertions)
    local passed, results = golden.evaluate(assertions or golden.performance_assertions(),
      measurements)
    local violated = { passed }
    for _, result in ipairs(results) do
      violated[#violated + 1] = not result.passed and result.name or nil
    end
    return violated
  end

  for _, name in ipairs { "pruning_importance_latency", "pruning_mask_generation_latency" } do
    it(name .. " passes by the real clock, and fails the run under a lower maximum", function()
      local measurements = assert(prune.layer(exec, random(4, 8), {})).measurements
      local assertion = { name = name, max_value = 600000, fail_on_violation = true }
      assert.same({ true }, verdict(measurements, { assertion }))
      assertion.max_value = 1e-4
      assert.same({ false, name }, verdict(measurements, { assertion }))
    end)
  end

  it("of latencies is the slowest layer's, by the clock given", function()
    assert.same({ true }, verdict(measure(nil, {}, { clock = ticking(1) })))
    assert.same({ false, "pruning_mask_generation_latency" },
      verdict(measure(nil, {}, { clock = ticking(2) })))
    local pruner = assert(prune.pruner(exec, { a = random(2, 2), b = random(2, 2) }, {}))
    local report = pruner:step(0,
      { clock = ticking(3), calibration = { b = { clock = ticking(1) } } })
    assert.equal(3000, report.measurements.pruning_mask_generation_latency)
    assert.same({ false, "pruning_importance_latency", "pruning_mask_generation_latency" },
      verdict(report.measurements))
  end)

  it("pruning_memory_budget is the resource's peak, and fails the run above 2 GiB", function()
    local measurements = measure()
    assert.equal(exec.resource:stats().peak_reserved_bytes, measurements.pruning_memory_budget)
    assert.same({ true }, verdict(measurements))
    assert(exec.resource:allocate("2GiB")):free()
    assert.same({ false, "pruning_memory_budget" }, verdict(measure()))
  end)

  it("calibration_syscall_budget counts driver calls, and warns of too many", function()
    assert.equal(0, measure().calibration_syscall_budget)
    assert(exec:close())
    exec = assert(gpumem.executor(gpumem.device "cpu")) -- it takes hundreds of layers
    local weights, calibration, x = {}, {}, random(2, 2)
    local function step_over(count)
      for i = #weights + 1, count do
        weights[i], calibration[i] = random(1, 2), { activations = x }
      end
      local pruner = assert(prune.pruner(exec, weights, { method = "wanda", target_sparsity = 0 }))
      return pruner:step(0, { calibration = calibration, clock = ticking(0) }).measurements
    end
    local few = step_over(4)
    assert.same({ true }, verdict(few))
    assert.same({ true, "calibration_syscall_budget" },
      verdict(step_over(4 * 7000 // few.calibration_syscall_budget)))
  end)

  it("detect_redundant_computation warns of pruning the same weights over and over", function()
    for _ = 1, 5 do
      assert.equal(0, measure().detect_redundant_computation)
    end
    local weight, measurements = random(8, 4), nil
    for _ = 1, 30 do
      measurements = measure(weight, {}, { transposed = true })
    end
    assert.same({ true, "detect_redundant_computation" }, verdict(measurements))
  end)

  it("detect_redundant_computation counts only operations on unchanged inputs", function()
    local weight, x = random(4, 8), random(3, 8)
    local function repeats()
      return measure(weight, { method = "wanda" }, { activations = x }).detect_redundant_computation
    end
    assert.equal(0, repeats())
    assert.equal(100 * 2 / 8, repeats()) -- the squares and the norms
    assert.equal(100 * 6 / 12, repeats())
    assert(weight:fill(1))
    assert(x:fill(1))
    assert.equal(100 * 6 / 16, repeats())
  end)

  it("detect_memory_thrashing warns where each layer's memory comes from the driver", function()
    local function after_ten_layers(resource, trims)
      assert(exec:close())
      exec = assert(gpumem.executor(sim, { resource = gpumem.resource[resource](sim) }))
      local measurements
      for _ = 1, 10 do
        do
          local weight <close> = random(4, 8)
          measurements = measure(weight)
        end
        assert(not trims or exec.resource:trim())
      end
      return measurements
    end
    for _, resource in ipairs { "pool", "async" } do
      assert.equal(0, after_ten_layers(resource).detect_memory_thrashing)
      assert.equal(90, after_ten_layers(resource, true).detect_memory_thrashing)
    end
    assert.same({ true, "detect_memory_thrashing" }, verdict(after_ten_layers("direct")))
  end)
end)
