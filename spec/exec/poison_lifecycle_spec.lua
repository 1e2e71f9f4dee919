local gpumem = require "gpumem"
local scenario = require "gpumem.scenario"

local DEVICE = os.getenv("GPUMEM_DEVICE") or "sim"

-- Gives the log, with its alignment taken out.
local function play(params)
  local lines = {}
  local result = assert(scenario.run("poison_lifecycle", {
    device = DEVICE, params = params, log = function(line) lines[#lines + 1] = line end,
  }))
  assert.same({}, result.failures)
  return (table.concat(lines, "\n"):gsub(" +", " "))
end

describe("poison_lifecycle", function()
  it("really faults, and leaves this process's device healthy", function()
    local log = play {}
    assert.matches("context sync Poisoned: [^\n]*%(700%)[^\n]*'fault_illegal_address'", log)
    assert.matches("sentinel healthy.*sentinel poisoned.*SiLU 0.3112 %-0.1888 0.7311 %-0.2689", log)
    assert.equal("healthy", gpumem.device(DEVICE):health())
  end)

  it("shows a recovery, on a simulator that allows one", function()
    assert.matches("sentinel poisoned.*executor ok\nhealth healthy\nstream ok\nallocation ok\nSiLU",
      play { recoverable = true, fault = "trap" })
  end)
end)
