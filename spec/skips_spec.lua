-- A spec that does not run to its end says so, and in CI it needs a reason that CI cannot remove.

local support = require "spec.support"

local function run(need, environment)
  local spec = support.temp_file("skipping_spec.lua", ([[
    it("skips", function()
      require("spec.support").skip(pending, %q, "the reason")
      error("it went on")
    end)]]):format(need))
  return support.shell("env -u GPUMEM_SPEC_CI -u GPUMEM_SPEC_BUNDLED " .. environment .. " "
    .. support.command(support.interpreter, "spec/runner.lua", "-o", "plainTerminal", spec)).stdout
end

local SKIPPED, FAILED = "0 errors / 1 pending.*the reason", "1 error / 0 pending.*the reason"

describe("a skip", function()
  it("for a missing tool fails in CI, and only there", function()
    assert.matches(SKIPPED, run("tool", ""))
    assert.matches(FAILED, run("tool", "GPUMEM_SPEC_CI=1"))
    assert.matches(SKIPPED, run("tool", "GPUMEM_SPEC_CI=1 GPUMEM_SPEC_BUNDLED=1"))
  end)

  it("for what CI cannot install stays a skip", function()
    for _, need in ipairs { "data", "sanitizer", "machine" } do
      assert.matches(SKIPPED, run(need, "GPUMEM_SPEC_CI=1"))
    end
  end)

  it("must name a known kind of need", function()
    assert.matches("0 pending.*no such kind of need", run("luck", ""))
  end)
end)

describe("no spec", function()
  local function assert_none(pattern, ...)
    local found = support.shell(support.command("grep", "-rnP", pattern, "spec", ...))
    assert.same({ "", 1 }, { found.stdout, found.status })
  end

  -- Passes over comments and strings that end on their line.
  local CODE = [[^(?:[^-"']|-(?!-)|"[^"]*"|'[^']*')*]]

  it("leaves by a bare return, which would count as a pass", function()
    assert_none(CODE .. [[\breturn\s*(;|--|end\b|else\b|$)]], "--include=*_spec.lua")
  end)

  it("is left pending other than through support.skip", function()
    assert_none(CODE .. [[(?<![\w.:])pending\s*[("']|^\s*it\s*\("[^"]*"\)]], "--include=*.lua")
  end)
end)
