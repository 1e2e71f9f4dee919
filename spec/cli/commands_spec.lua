-- What all the commands have in common.

local support = require "spec.support"

local decode = require("dkjson").decode

local COMMANDS = {
  { "run", "examples/scenarios/handoff.lua" },
  { "replay", "spec/fixtures/traces/rmm.csv" },
  { "prune", "spec/fixtures/safetensors/storable.safetensors", support.temp_path("out") },
  { "doctor" },
}

local function with(words, ...)
  return support.command(support.interpreter, support.prefix .. "/bin/gpumem", table.unpack(words))
    .. " " .. support.command(...)
end

-- Asserts that it gave one JSON object, with the message that is also on standard error.
local function assert_complains(status, text, command)
  local run = support.shell(command .. " --json")
  local answer, stop = decode(run.stdout)
  assert.same({ status, "gpumem: " .. answer.error .. "\n", "\n" },
    { run.status, run.stderr, run.stdout:sub(stop) })
  assert.matches(text, answer.error, 1, true)
end

for _, words in ipairs(COMMANDS) do
  describe("gpumem " .. words[1], function()
    it("has help that names the common options and fits 100 columns", function()
      local run = support.cli(words[1], "--help")
      assert.same({ 0, "" }, { run.status, run.stderr })
      assert.matches("\n +%-%-device <name> .*%(default: .*\n +%-%-json ", run.stdout)
      assert.not_matches(("[^\n]"):rep(101), run.stdout)
    end)

    it("exits with 2 on an unknown option or device", function()
      assert_complains(2, ("'--json'? See 'gpumem %s --help'"):format(words[1]),
        with(words, "--jsn"))
      assert_complains(2, "InvalidArgument: no device is named 'tpu'",
        with(words, "--device", "tpu"))
    end)
  end)
end

describe("a command", function()
  it("takes a negative number as its option's value", function()
    for i, case in ipairs {
      { "--seeds", "-1" }, { "--gpu", "-1" }, { "--sparsity", "-.5" }, { "--timeout", "-1" },
    } do
      assert_complains(2, ("not '%s'"):format(case[2]), with(COMMANDS[i], table.unpack(case)))
    end
  end)

  it("exits with 1 when the device fails, and 130 when it is interrupted", function()
    local function where_simulator(body)
      local script = support.temp_file("gpumem", ([[
        require("gpumem").simulator = function() %s end
        os.exit(require("gpumem.cli").main(arg), true)
      ]]):format(body))
      return support.command(support.interpreter, script, table.unpack(COMMANDS[2]))
    end
    assert_complains(1, "Driver: no", where_simulator 'return nil, "Driver: no", "Driver"')
    assert_complains(1, "a bug\nstack traceback:", where_simulator 'error("a bug")')
    assert_complains(130, "interrupted", where_simulator 'error("interrupted!")')
  end)
end)
