-- Helpers for the specs of the simulator's checks.

local assert = require "luassert"
local gpumem = require "gpumem"

local sim_support = {}

-- Runs `body` on a fresh simulator with two streams. Gives the findings, and the body's result.
function sim_support.run(options, body)
  local sim <close> = gpumem.simulator { seed = options.seed, strict = options.strict }
  local memory <close> = (options.resource or gpumem.resource.pool)(sim)
  local one <close> = sim:stream()
  local two <close> = sim:stream()
  local result = body(memory, one, two, sim)
  return sim:findings(), result
end

-- Asserts that every seed gives the same findings, and gives them.
local function on_every_seed(options, body)
  local first
  for seed = 1, options.seeds or 25 do
    options.seed = seed
    local findings = sim_support.run(options, body)
    first = first or findings
    assert.same(first, findings, "seed " .. seed)
  end
  return first
end

-- Asserts that every seed gives just one finding, with these fields. Gives its message.
function sim_support.finds(expected, options, body)
  local findings = on_every_seed(options, body)
  assert.equal(1, #findings, findings[2] and findings[2].message or "nothing was found")
  for field, value in pairs(expected) do
    assert.same(value, findings[1][field], findings[1].message)
  end
  return findings[1].message
end

function sim_support.finds_nothing(options, body)
  assert.same({}, on_every_seed(options, body))
end

return sim_support
