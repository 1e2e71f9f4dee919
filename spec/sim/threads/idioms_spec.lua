-- Correct kernels that a simpler check would report.

local helpers = require "spec.kernel.helpers"
local idioms = require "spec.sim.threads.idioms"
local threads = require "spec.sim.threads.support"

describe("no finding comes from", function()
  for _, idiom in ipairs(idioms) do
    it(idiom[1], function()
      (idiom.prelude and helpers.need_toolkit_headers or helpers.need_nvrtc)(pending)
      threads.is_clean(threads.compile(idiom[2], true, idiom.prelude), { grid = 5, block = 64 })
    end)
  end
end)
