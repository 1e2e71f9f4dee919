local golden = require "gpumem.golden"
local prune = require "gpumem.prune"
local support = require "spec.support"

local function by(key, list)
  local map = {}
  for _, item in ipairs(list) do
    map[item[key]] = item
  end
  return map
end

local function gradual(end_step, final_sparsity, frequency)
  return prune.schedule.gradual {
    end_step = end_step, final_sparsity = final_sparsity, frequency = frequency,
  }
end

describe("the schedule traces", function()
  local traces = by("schedule_type", golden.schedule_traces())
  local schedules = {
    oneshot_1000 = prune.schedule.one_shot { step = 1000 },
    gradual_0_100_50pct = gradual(100, 0.5, 10),
    cubic_0_100_50pct = prune.schedule.cubic { end_step = 100, final_sparsity = 0.5 },
  }

  it("are each met by their own schedule and no other", function()
    assert.equal(3, #golden.schedule_traces())
    for name, schedule in pairs(schedules) do
      for other in pairs(schedules) do
        assert.equal(name == other or nil, (golden.check_schedule(schedule, traces[other])))
      end
    end
  end)

  it("name the step and both values of a mismatch", function()
    for text, schedule in pairs {
      ["the sparsity at step 25 is 0.15, expected 0.125"] = gradual(100, 0.6, 10),
      ["at step 5 is true, expected false"] = gradual(100, 0.5, 5),
      ["at step 10 is false, expected true"] = gradual(100, 0.5, 20),
      ["at step 110 is true, expected false"] = gradual(200, 1, 10),
      ["at step 0 is NaN"] = gradual(100, 0 / 0, 10),
    } do
      assert.matches(text, support.fails("FailedPrecondition",
        golden.check_schedule(schedule, traces.gradual_0_100_50pct)), 1, true)
    end
  end)

  it("allow an error of a millionth", function()
    assert.is_true(golden.check_schedule(gradual(100, 0.5000009, 10), traces.gradual_0_100_50pct))
    assert.is_nil(golden.check_schedule(gradual(100, 0.500002, 10), traces.gradual_0_100_50pct))
  end)
end)

describe("the config traces", function()
  local traces = by("config_id", golden.config_traces())

  it("are met on both fields", function()
    assert.equal(4, #golden.config_traces())
    for id, fields in pairs {
      default = {},
      wanda_nm24 = { method = "wanda", pattern = { type = "nm", n = 2, m = 4 } },
      sparsegpt_unstructured = { method = "sparse_gpt", pattern = { type = "unstructured" } },
      invalid_nm_n_gte_m = { pattern = { type = "nm", n = 5, m = 4 } },
    } do
      assert.is_true(golden.check_config(prune.config(fields), traces[id]))
    end
  end)

  it("name the field that differs", function()
    for id, text in pairs {
      wanda_nm24 = "requires_calibration is false, expected true",
      invalid_nm_n_gte_m = "validity is true, expected false",
    } do
      assert.matches(text,
        support.fails("FailedPrecondition", golden.check_config(prune.config(), traces[id])))
    end
  end)
end)

describe("the performance assertions", function()
  local function at_the_limit()
    return {
      pruning_importance_latency = 5000,
      pruning_mask_generation_latency = 1000,
      pruning_memory_budget = 2147483648,
      calibration_syscall_budget = 5000,
      detect_redundant_computation = 70,
      detect_memory_thrashing = 80,
    }
  end

  it("pass at their maximum, and above it only the first three fail the run", function()
    local assertions = golden.performance_assertions()
    assert.equal(6, #assertions)
    assert.is_true((golden.evaluate(assertions, at_the_limit())))
    for i, assertion in ipairs(assertions) do
      local name, measurements = assertion.name, at_the_limit()
      local most = measurements[name]
      measurements[name] = most + 0.5
      local passed, results = golden.evaluate(assertions, measurements)
      assert.equal(i > 3, passed)
      assert.same({ name = name, value = most + 0.5, max_value = most, passed = false }, results[i])
    end
  end)

  it("are violated by a missing measurement, unless they are disabled", function()
    local assertions, measurements = golden.performance_assertions(), at_the_limit()
    measurements.pruning_memory_budget = nil
    assert.is_false((golden.evaluate(assertions, measurements)))
    assertions[3].enabled = false
    local passed, results = golden.evaluate(assertions, measurements)
    assert.same({ true, 5 }, { passed, #results })
    assert.is_true(golden.performance_assertions()[3].enabled)
  end)
end)

describe("a saved value", function()
  it("loads back equal, from a folder that was missing", function()
    for _, value in ipairs {
      golden.schedule_traces(), golden.config_traces(), golden.performance_assertions(),
      { math.maxinteger, 0.1 + 0.2, "é\0\n", {}, false },
    } do
      local path = support.temp_path("new") .. "/folder/value.json"
      assert.is_true(golden.save(path, value))
      assert.same(value, golden.load(path))
    end
  end)

  it("of the first release still loads, and can be checked against", function()
    local function saved(name)
      return assert(golden.load(("spec/fixtures/golden/%s.json"):format(name)))
    end
    local cubic = prune.schedule.cubic { end_step = 4, final_sparsity = 0.5 }
    assert.is_true(golden.check_schedule(cubic, saved "schedule_trace"))
    assert.is_true(golden.check_config(prune.config { method = "wanda" }, saved "config_trace"))
    assert.same({ true, { { name = "latency", value = 6, max_value = 5, passed = false } } },
      { golden.evaluate(saved "assertions", { latency = 6, memory = 1 << 40 }) })
  end)

  it("has its keys in order", function()
    local path = support.temp_path("value.json")
    assert(golden.save(path, { b = 1.0, c = 2, a = true }))
    assert.equal('{\n  "a": true,\n  "b": 1.0,\n  "c": 2\n}\n', support.read_file(path))
  end)

  it("is refused if JSON would change it, and the old file stays", function()
    local path = support.temp_file("value.json", "1")
    assert.matches("value['a'][2]",
      support.fails("InvalidArgument", golden.save(path, { a = { 1, math.huge } })), 1, true)
    support.fails("InvalidArgument", golden.save(path, "\xFF"))
    support.raises("not plain data", golden.save, path, { print })
    assert.equal(1, golden.load(path))
  end)

  it("goes through a link, and never replaces a folder or a pipe", function()
    local target, link, pipe = support.temp_file("a", "1"), support.temp_path(), support.temp_path()
    assert(os.execute(support.command("ln", "-s", target, link)))
    assert(os.execute(support.command("mkfifo", pipe)))
    assert(golden.save(link, 2))
    assert.equal(2, golden.load(target))
    assert.matches("not a regular file", support.fails("Io", golden.save(pipe, 1)))
    assert.matches("a folder", support.fails("Io", golden.save(target:match("^.*/"), 1)))
  end)

  it("fails to load when missing or malformed", function()
    support.fails("Io", golden.load(support.temp_path()))
    assert.matches("cut.json: line 1",
      support.fails("Corrupt", golden.load(support.temp_file("cut.json", "[1,"))))
  end)
end)
