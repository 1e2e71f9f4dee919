-- The host's own accesses to pinned and managed memory, on the cases of host_access.c.

require "gpumem.busted"
local scenario = require "gpumem.scenario"
local support = require "spec.support"

local PROGRAM = support.prefix .. "/spec/emulate/host_access"

local function line_of(name)
  local source = support.read_file("spec/emulate/host_access.c")
  return "host_access.c:" .. select(2, source:match("^(.-)line: " .. name):gsub("\n", "")) + 1
end

local function finds(case, offset, line)
  local failure = assert(scenario.exec({ PROGRAM, case }, { timeout = 60 }).failures[1])
  assert.equal(1, #failure.findings, failure.message)
  assert.equal(failure.findings[1].message, failure.message)
  assert.matches(("at offset %d, and the host (%s)"):format(offset, line_of(line)),
    failure.message, 1, true)
end

describe("the host under gpumem exec", function()
  for case in ([[calls_beside call_in_progress blocked_signals between_rows between_fields
    polled_flag waiting_kernel function_between_copies function_waits_for_host]]):gmatch("%S+") do
    it("runs as it would on a GPU in " .. case, function()
      assert.passes(scenario.exec({ PROGRAM, case }, { seeds = 2, timeout = 60 }))
    end)
  end

  for case, expected in pairs {
    early_fread = { 0, "fread" },
    early_writev = { 100, "writev" },
    scattered = { 7992 },
    many_copies = { 0 },
    after_a_loop = { 0 },
    zero_copy = { 8 },
    last_row = { 10009 },
    indirect = { 0 },
    function_on_other_stream = { 0 },
  } do
    it("is caught before it has waited in " .. case, function()
      finds(case, expected[1], expected[2] or "peek")
    end)
  end

  it("is caught after it has touched other bytes of the page", function()
    if support.shell("uname -m").stdout ~= "x86_64\n" then
      support.skip(pending, "machine", "it needs the trap flag of x86-64")
    end
    finds("after_neighbour", 0, "peek")
  end)

  it("is told which host function a timeout was waiting for", function()
    local result = scenario.exec({ PROGRAM, "function_never_returns" }, { timeout = 3 })
    local failure = result.failures[1]
    assert.matches("the host function queued at " .. line_of "stuck", failure.message, 1, true)
  end)
end)
