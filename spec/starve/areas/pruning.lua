local gpumem = require "gpumem"
local prune = require "gpumem.prune"

local WEIGHTS = { 1, -2, 3, -4, 8, 7, 6, 5 }

local CONFIGS = {
  { method = "magnitude" }, { method = "wanda", pattern = "2:4" }, { method = "sparse_gpt" },
}

-- A shortage in the last step fails the weight, so each try begins with a new one.
local function prune_new_weight(exec, how)
  local weight <close> = assert(exec:upload(WEIGHTS, { shape = { 2, 4 } }))
  assert(how(weight))
  local zeros = 0
  for _, value in ipairs(assert(weight:read())) do
    zeros = zeros + (value == 0 and 1 or 0)
  end
  assert(zeros == 4, "wrong contents")
end

local function run(try, device)
  local memory <close> = try(gpumem.resource.direct, device)
  local exec <close> = try(gpumem.executor, device, { resource = memory })
  local x <close> = try(exec.upload, exec, { 9, 1, 2, 1, 0, 3, 1, 1 }, { shape = { 2, 4 } })
  for _, config in ipairs(CONFIGS) do
    try(prune_new_weight, exec, function(weight)
      return prune.layer(exec, weight, config, { activations = x })
    end)
  end
  try(prune_new_weight, exec, function(weight)
    return assert(prune.pruner(exec, { layer = weight }, { pattern = "row" })):step(0)
  end)
end

local internal = gpumem._internal

local function new_cpu()
  return internal.test_device "cpu"
end

return { set_up = internal.prune.openblas, device = new_cpu, run = run }
