-- Pruning and the built-in operations as they run on a GPU. Their modules are loaded beforehand.
local gpumem = require "gpumem"
local prune = require "gpumem.prune"

local function run(try, gpu)
  local exec <close> = try(gpumem.executor, gpu)
  try(function()
    local weight <close> = assert(exec:upload({ 1, -2, 3, -4 }, { shape = { 1, 4 } }))
    assert(prune.layer(exec, weight, { pattern = "2:4" }))
    local values = assert(assert(exec:silu(weight)):read())
    assert(values[1] == 0 and values[2] == 0 and values[3] > 2, "wrong contents")
  end)
end

local device = assert(gpumem.simulator { memory = "64MiB" })

return {
  set_up = function() run(function(fn, ...) return fn(...) end, device) end,
  device = function() return device end,
  run = run,
}
