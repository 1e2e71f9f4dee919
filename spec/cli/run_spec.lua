local helpers = require "spec.scenario.support"
local support = require "spec.support"

local decode = require("dkjson").decode
local file = helpers.file

describe("gpumem run", function()
  it("shows phases and log lines, and passes", function()
    local run = support.cli("run", file [[
      return function(run)
        run:phase("warm up")
        local block <close> = assert(run:watch(R.pool(run.device)):allocate("1MiB"))
        run:log("got", block.bytes, run.device:info().backend, run.seed)
      end
    ]], "--seed", "7")
    assert.equal(0, run.status)
    assert.matches("^== warm up\ngot 1048576 sim 7\nPASSED ", run.stdout)
  end)

  it("prints one JSON object, whatever the scenario prints", function()
    local run = support.cli("run", "--json", "--device", "cpu", file [[
      print("loading")
      return function(run)
        io.stdout:write("noise")
        run:log(run.device:info().backend)
      end
    ]])
    assert.same({ passed = true, runs = 1, failures = {} }, decode(run.stdout))
    assert.matches("^{.*}\n$", run.stdout)
    assert.equal("loading\nnoisecpu\n", run.stderr)
  end)

  it("fails on an error, with the phase and a command that repeats it exactly", function()
    local path = file [[
      return {
        params = { name = "x" },
        run = function(run)
          run:phase("dice")
          error(run.params.name .. " rolled " .. math.random(1 << 40))
        end,
      }
    ]]
    local first = support.cli("run", path, "--seed", "-3", "--set", "name=it's = me", "--json")
    local failure = decode(first.stdout).failures[1]
    assert.same({ 1, -3, "dice" }, { first.status, failure.seed, failure.phase })
    assert.matches("a scenario.lua:6: it's = me rolled %d+\nstack traceback:", failure.message)
    assert.not_matches("gpumem/cli", failure.message)
    assert.same(decode(first.stdout), helpers.rerun(failure.command))
  end)

  it("keeps tags, phases, errors and file names from steering the terminal", function()
    local path = support.temp_file("\27[2J.lua", [[
      return function(run)
        local text = "\27[2K\r\u{9b}\127PASSED"
        run:phase(text)
        run:log(text)
        KEPT = require("gpumem").resource.pool(run.device):allocate(1, nil, text)
        error(text)
      end
    ]])
    for _, flag in ipairs { "--seed=0", "--json" } do
      local run = support.cli("run", path, flag)
      assert.equal(1, run.status)
      assert.not_matches("[\27\r\127]", run.stdout .. run.stderr)
      assert.not_matches("\u{9b}", run.stdout .. run.stderr)
    end
  end)

  it("gives a command that repeats a failure where numbers have a decimal comma", function()
    local locales = support.temp_path("locales")
    local make = ("mkdir %s && localedef -i de_DE -f UTF-8 %s/de"):format(locales, locales)
    if support.shell(make).status ~= 0 then
      support.skip(pending, "tool", "localedef cannot make de_DE")
    end
    local path = file "return { params = { x = 0.5 }, run = function(run) error(run.params.x) end }"
    local command = support.lua(([[
      assert(os.setlocale "de")
      local result = require("gpumem.scenario").run(%q, { params = { x = 0.25 } })
      io.write(result.failures[1].command)
    ]]):format(path), "LOCPATH=" .. locales).stdout
    assert.matches("^0.25", helpers.rerun(command).failures[1].message)
  end)

  it("converts --set to the type of each default", function()
    local run = support.cli("run", file [[
      return {
        params = { n = 1, x = 0.5, on = false, word = "a", kept = 4 },
        run = function(run)
          local p = run.params
          run:log(p.n, p.x, p.on, type(p.word), p.kept)
        end,
      }
    ]], "--set", "n=1e3", "--set", "x=2", "--set", "on=true", "--set", "word=12")
    assert.matches("^1000 2.0 true string 4\n", run.stdout)
  end)

  it("exits with 2 and says what to change on bad usage or input", function()
    local good = file "return { params = { n = 1 }, run = function() end }"
    for _, case in ipairs {
      { "cannot open", support.temp_path("missing.lua") },
      { "a scenario.lua:2:", file "return function(" },
      { "gives nothing", file "" },
      { "gives a number", file "return 5" },
      { "unknown field 'parms'", file "return { run = print, parms = {} }" },
      { "no parameter 'm'; it has n", good, "--set", "m=1" },
      { "'n' must be a whole number, not '1.5'", good, "--set", "n=1.5" },
      { "parameter 'resource' cannot be 'x'", "churn", "--set", "resource=x" },
      { "KEY=VALUE", good, "--set", "n" },
      { "--seed must be a whole number", good, "--seed", "x" },
      { "no device is named 'tpu'", good, "--device", "tpu" },
      { "unknown option '--sed'", good, "--sed", "1" },
      { "missing argument" },
    } do
      local run = support.cli("run", table.unpack(case, 2))
      assert.same({ 2, "" }, { run.status, run.stdout })
      assert.matches(case[1], run.stderr, 1, true)
    end
    assert.matches("missing argument", decode(support.cli("run", "--json").stdout).error)
  end)
end)
