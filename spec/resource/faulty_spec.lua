local gpumem = require "gpumem"
local support = require "spec.support"

local R = gpumem.resource

-- One letter for each attempt: "." passed and "x" failed.
local function pattern(options, attempts)
  local memory <close> = R.faulty(R.pool(gpumem.simulator()), options)
  local letters = {}
  for i = 1, attempts or 10 do
    local block <close>, _, kind = memory:try_allocate(1)
    letters[i] = block and "." or kind == "OutOfMemory" and "x" or kind
  end
  return table.concat(letters)
end

describe("faulty", function()
  it("fails everything after the first few", function()
    assert.equal("...xxxxxxx", pattern { after = 3 })
    assert.equal("xxxxxxxxxx", pattern())
  end)

  it("fails every nth, counting from the end of those", function()
    assert.equal("..x..x..x.", pattern { every = 3 })
    assert.equal("....x..x..", pattern { after = 2, every = 3 })
  end)

  it("fails by chance, the same way for the same seed", function()
    local run = pattern({ probability = 0.25, seed = 7 }, 2000)
    assert.near(500, select(2, run:gsub("x", "")), 80)
    assert.equal(run, pattern({ probability = 0.25, seed = 7 }, 2000))
    assert.not_equal(run, pattern({ probability = 0.25, seed = 8 }, 2000))
    assert.equal("..........", pattern { probability = 0 })
    assert.equal("xxxxxxxxxx", pattern { probability = 1 })
  end)

  it("refuses settings that mean nothing", function()
    support.raises("probability must be a number from 0.0 to 1.0", pattern, { probability = 1.5 })
    support.raises("probability must be", pattern, { probability = 0 / 0 })
    support.raises("every must be a whole number of at least 1", pattern, { every = 0 })
    support.raises("after must be", pattern, { after = -1 })
  end)
end)
