local golden = require "gpumem.golden"
local layers = require "spec.prune.support"
local prune = require "gpumem.prune"
local safetensors = require "gpumem.safetensors"
local support = require "spec.support"

describe("the pruning, safetensors and golden modules", function()
  local on = layers.fixture(before_each, after_each)

  it("raise on an argument after the last that a function takes", function()
    local weight, path = assert(on.exec:upload { 1, 2 }), support.temp_path()
    local config, schedule = prune.config(), prune.schedule.one_shot()
    local pruner <close> = assert(prune.pruner(on.exec, { w = weight }))
    local file <close> = assert(safetensors.open "spec/fixtures/safetensors/storable.safetensors")
    for _, call in ipairs {
      { prune.config, {} }, { prune.load_config, path }, { prune.schedule.cubic, {} },
      { prune.layer, on.exec, weight, {}, {} }, { prune.pruner, on.exec, {}, {} },
      { config.validate, config }, { config.notes, config },
      { config.requires_calibration, config }, { schedule.validate, schedule },
      { schedule.sparsity_at_step, schedule, 0 }, { schedule.should_prune_at_step, schedule, 0 },
      { schedule.num_pruning_steps, schedule }, { schedule.is_complete, schedule, 0 },
      { pruner.step, pruner, 0, {} }, { pruner.close, pruner },
      { safetensors.open, path }, { safetensors.save, path, {}, {} },
      { file.names, file }, { file.metadata, file }, { file.info, file, "f32" },
      { file.load, file, on.exec, "f32" }, { file.close, file },
      { golden.schedule_traces }, { golden.config_traces }, { golden.performance_assertions },
      { golden.check_schedule, schedule, {} }, { golden.check_config, config, {} },
      { golden.evaluate, {}, {} }, { golden.save, path, 1 }, { golden.load, path },
      { golden.compare, {}, path },
    } do
      table.insert(call, "extra")
      support.raises("('extra'): the function takes", table.unpack(call))
    end
    assert.same({ 1, 2 }, weight:read())
  end)

  it("raise on false in place of a table, and on calibration for no weight", function()
    support.raises("must be a table", prune.config, false)
    support.raises("must be a table", prune.schedule.one_shot, false)
    support.raises("must be a table", safetensors.save, support.temp_path(), {}, false)
    local pruner <close> = assert(prune.pruner(on.exec, { w = assert(on.exec:upload { 1, 2 }) }))
    support.raises("calibration['v'] names none", pruner.step, pruner, 0,
      { calibration = { v = { transposed = true } } })
  end)

  it("let the error through that closes a file or a pruner", function()
    support.raises("the cause", function()
      local _ <close> = assert(safetensors.open "spec/fixtures/safetensors/storable.safetensors")
      local _ <close> = assert(prune.pruner(on.exec, {}))
      error("the cause")
    end)
  end)
end)
