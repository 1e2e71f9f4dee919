local gpumem = require "gpumem"
local scenario = require "gpumem.scenario"

local function workload(this)
  local memory <close> = this:watch(assert(gpumem.resource.direct(this.device)))
  this:phase("allocate")
  assert(memory:allocate(100)):free()
end

local function run(try, device)
  try(function()
    local failure = assert(scenario.run(workload, { device = device })).failures[1]
    assert(not failure, failure and failure.message)
  end)
end

-- `require` takes a file that it has no memory to open for a missing one, so all is loaded first.
return { run = run, set_up = function() run(pcall, assert(gpumem.simulator())) end }
