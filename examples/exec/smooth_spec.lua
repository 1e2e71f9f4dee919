-- Checks a CUDA program on a machine with no GPU. The last test finds its bug. From this folder:
--   cmake -B build && cmake --build build && busted --lua=lua5.4 smooth_spec.lua

require "gpumem.busted"
local scenario = require "gpumem.scenario"

local SMOOTH = os.getenv("SMOOTH") or "build/smooth"

describe("smooth", function()
  it("handles one value", function()
    assert.passes(scenario.exec { SMOOTH, "1" })
  end)

  it("survives a full card", function()
    assert.passes(scenario.exec({ SMOOTH, "1" }, { fail_each = true }))
  end)

  it("handles many tiles", function()
    assert.passes(scenario.exec({ SMOOTH, "1000" }, { seeds = 3 }))
  end)
end)
