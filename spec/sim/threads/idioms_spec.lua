-- Correct kernels that a simpler check would report.

local idioms = require "spec.sim.threads.idioms"
local threads = require "spec.sim.threads.support"

describe("no finding comes from", function()
  for _, idiom in ipairs(idioms) do
    it(idiom[1], function()
      local ptx = threads.compile(pending, idiom[2], true, idiom.prelude)
      threads.is_clean(ptx, { grid = 5, block = 64 })
    end)
  end
end)
