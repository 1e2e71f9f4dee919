-- A world has one live object of each type, on a simulator of its own. Each is made on first use.

local gpumem = require "gpumem"
local prune = require "gpumem.prune"
local safetensors = require "gpumem.safetensors"
local trace = require "gpumem.trace"

local internal = gpumem._internal

local PTX = [[
.version 7.0
.target sm_75
.address_size 64
.visible .entry put(.param .u64 out, .param .u32 number) {
  .reg .u64 %address;
  .reg .u32 %value;
  ld.param.u64 %address, [out];
  ld.param.u32 %value, [number];
  st.global.u32 [%address], %value;
}
]]

-- For pruning, whose kernels would take long to load into each new simulator, and stay there.
local on_cpu = assert(gpumem.executor(assert(gpumem.device "cpu")))

local function matrix(world)
  return world.executor:upload({ 1, -2, 3, -4, 8, 7, 6, 5 }, { shape = { 2, 4 } })
end

local makers = {
  device = function(world)
    local device = assert(gpumem.simulator { memory = "16MiB" })
    world.second_handle = internal.duplicate(device)
    return device
  end,
  stream = function(world) return world.device:stream() end,
  event = function(world) return world.stream:record { timing = true } end,
  module = function(world) return world.device:load_ptx(PTX) end,
  kernel = function(world) return world.module:kernel("put", { "out", "u32" }) end,
  sink = function() return gpumem.sink.memory() end,
  resource = function(world)
    return gpumem.resource.logging(assert(gpumem.resource.pool(world.device)), world.sink)
  end,
  block = function(world) return world.resource:allocate(64) end,
  executor = function(world)
    return gpumem.executor(world.device, { resource = world.resource })
  end,
  storage = matrix,
  plan = function(world)
    local storage = world.storage
    return (world.executor:capture(function() return storage:fill(1) end))
  end,
  thread = function() return gpumem.thread(function() end) end,
  worker = function() return gpumem.worker() end,
  cache = function() return gpumem.cache("cache") end,
  cache_file = function() return gpumem.cache_file("cache_file", { lock_timeout = 0 }) end,
  staged_file = function() return internal.files.stage("staged") end,
  trace = function() return trace.load("trace.csv") end,

  -- Objects of the Lua modules.
  config = function() return prune.config() end,
  schedule = function() return prune.schedule.cubic { end_step = 4, final_sparsity = 0.5 } end,
  pruner = function()
    return prune.pruner(on_cpu, { layer = matrix { executor = on_cpu } }, {})
  end,
  tensor_file = function(world)
    assert(safetensors.save("tensors", { weight = world.storage }))
    return safetensors.open("tensors")
  end,
}

local World = {
  __index = function(world, kind)
    world[kind] = makers[kind] and assert(makers[kind](world))
    return rawget(world, kind)
  end,
}

return {
  PTX = PTX,
  makers = makers,
  on_cpu = on_cpu,
  new = function() return setmetatable({}, World) end,
}
