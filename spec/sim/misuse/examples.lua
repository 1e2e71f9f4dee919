-- Good arguments for the functions that take more than `self`, so that spoiling one at a time gets
-- past the first check. One that is not here is still called, with arguments drawn at random.

local golden = require "gpumem.golden"
local worlds = require "spec.sim.misuse.world"

local on_cpu = worlds.on_cpu

local function nothing() end

local function shape()
  return { grid = { 1, 1, 1 }, block = { x = 1 }, shared = 0 }
end

local function config()
  return { method = "wanda", target_sparsity = 0.5, pattern = { type = "nm", n = 2, m = 4 },
    schedule = { type = "one_shot", step = 0 }, skip_embed_layers = true }
end

local function records()
  return { { action = "allocate", result = "Ok", ptr = 256, bytes = 8, tag = "a", stream_id = 0,
    generation = 1, order_counter = 1, device_ordinal = 0 } }
end

local function use(w)
  return w.block, w.stream, "read"
end

return {
  ["gpumem.cache"] = function() return "cache", { lock_timeout = 1 } end,
  ["gpumem.cache_file"] = function() return "cache_file", { lock_timeout = 1 } end,
  ["gpumem.device"] = function() return "sim" end,
  ["gpumem.executor"] = function(w) return w.device, { resource = w.resource } end,
  ["gpumem.simulator"] = function()
    return { seed = 1, memory = 4096, gpus = 2, strict = true, recoverable = true }
  end,
  ["gpumem.thread"] = function() return nothing, 1 end,
  ["gpumem.worker"] = function() return { timeout = 1, interpreter = arg[-1] } end,
  ["gpumem.resource.budget"] = function(w) return w.resource, 4096 end,
  ["gpumem.resource.custom"] = function(w)
    return w.resource, { allocate = w.resource.allocate, free = w.resource.deallocate, trim = type }
  end,
  ["gpumem.resource.faulty"] = function(w)
    return w.resource, { after = 1, every = 2, probability = 0.5, seed = 1 }
  end,
  ["gpumem.resource.guard"] = function(w) return w.resource, { redzone = 1, quarantine = 1 } end,
  ["gpumem.resource.logging"] = function(w) return w.resource, w.sink end,
  ["gpumem.resource.pool"] = function(w)
    return w.device, { memory = "pinned", limit = 1, page_size = "2MiB" }
  end,
  ["gpumem.resource.direct"] = function(w) return w.device, { memory = "managed" } end,

  ["block:read"] = function() return 8, 0 end,
  ["block:slice"] = function() return 8, 8 end,
  ["block:write"] = function() return "data", 8 end,
  ["cache:put"] = function() return "key", "value" end,
  ["device:gpu"] = function() return 0 end,
  ["device:inject"] = function()
    return { call = "cuMemAlloc", after = 9, times = 1, error = "OUT_OF_MEMORY" }
  end,
  ["device:load_ptx"] = function() return worlds.PTX end,
  ["device:stream"] = function() return { priority = -1 } end,
  ["device:wrap"] = function(w) return w.block.ptr, 8 end,
  ["event:elapsed_since"] = function(w) return w.event:synchronize() and w.event end,
  ["executor:adopt"] = function(w) return w.block, { dtype = "f32", shape = { 4, 4 } } end,
  ["executor:capture"] = function() return nothing end,
  ["executor:cast"] = function(w) return w.storage, "f16" end,
  ["executor:copy"] = function(w) return w.storage:rows(1, 1), w.storage:rows(2, 2) end,
  ["executor:permute"] = function(w) return w.storage, { 2, 1 } end,
  ["executor:flash_attention"] = function(w)
    local empty = assert(w.executor:storage { 0, 4 })
    return empty, empty, empty, { scale = 1, causal = true }
  end,
  ["executor:launch"] = function(w) return w.kernel, shape(), w.storage, 1 end,
  ["executor:storage"] = function() return { 2, 2 }, "f32", "tag" end,
  ["executor:upload"] = function()
    return { 1, 2 }, { dtype = "i8", shape = { 1, 2 }, tag = "a" }
  end,
  ["module:kernel"] = function() return "put", { "out", "u32" } end,
  ["resource:allocate"] = function(w) return 8, w.stream, "tag" end,
  ["resource:finish_block_use"] = use,
  ["resource:prepare_block_use"] = use,
  ["resource:record_block_use"] = function(w) return w.block, w.stream end,
  ["resource:try_allocate"] = function(w) return 8, w.stream, "tag" end,
  ["storage:get"] = function() return 1, 2 end,
  ["storage:rows"] = function() return 1, 2 end,
  ["storage:view"] = function() return { dtype = "u8", shape = { 2, 2 }, offset = 4 } end,
  ["storage:write"] = function() return { 1, 2, 3, 4, 5, 6, 7, 8 } end,
  ["stream:copy"] = function(w) return w.block:slice(0, 8), w.block:slice(8, 8) end,
  ["stream:copy_2d"] = function(w)
    return w.block:slice(0, 8), w.block:slice(8, 8),
      { width = 2, height = 2, to_pitch = 4, from_pitch = 3 }
  end,
  ["stream:prefetch"] = function(w) return w.block, "host" end,
  ["stream:fill"] = function(w) return w.block, 1 end,
  ["stream:launch"] = function(w) return w.kernel, shape(), w.block, 1 end,
  ["stream:record"] = function() return { timing = true } end,
  ["stream:use"] = function(w) return { read = { w.block }, write = {} }, nothing end,
  ["stream:write"] = function(w) return w.block, "data" end,

  ["golden.check_config"] = function(w) return w.config, golden.config_traces()[1] end,
  ["golden.check_schedule"] = function(w)
    return w.schedule, { schedule_type = "cubic", expected_prune_steps = { 0, 1, 2, 3, 4 },
      expected_sparsity_curve = { { 4, 0.5 } } }
  end,
  ["golden.compare"] = function() return records(), "missing.json" end,
  ["golden.evaluate"] = function()
    return { golden.performance_assertions()[1] }, { pruning_importance_latency = 1 }
  end,
  ["golden.save"] = function() return "saved.json", { 1 } end,
  ["npy.load"] = function(w)
    return w.executor, require("gpumem.npy").save("array.npy", w.storage) and "array.npy"
  end,
  ["npy.save"] = function(w) return "array.npy", w.storage end,
  ["prune.config"] = config,
  ["prune.layer"] = function()
    local weight = assert(worlds.makers.storage { executor = on_cpu })
    return on_cpu, weight, config(), { activations = weight, transposed = false, clock = os.clock }
  end,
  ["prune.pruner"] = function(w) return w.executor, { layer = w.storage }, config() end,
  ["prune.schedule.gradual"] = function()
    return { start_step = 0, end_step = 9, initial_sparsity = 0, final_sparsity = 1, frequency = 2 }
  end,
  ["pruner:step"] = function() return 1, { calibration = { layer = {} }, clock = os.clock } end,
  ["report.write"] = function()
    return "report.html", records(), { title = "a", findings = { { kind = "Race", message = "" } } }
  end,
  ["safetensors.save"] = function(w) return "saved", { weight = w.storage }, { key = "value" } end,
  ["scenario.run"] = function(w)
    return { run = nothing, params = { count = 1 } },
      { device = w.device, seed = 1, params = { count = 2 }, records = 1, log = nothing }
  end,
  ["tensor_file:load"] = function(w) return w.executor, "weight" end,
  ["trace.load"] = function() return "trace.csv", { gpu = 0 } end,
  ["trace.replay"] = function(w) return w.trace, w.resource, { by = "tag" } end,
}
