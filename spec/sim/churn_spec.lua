-- What churn makes of a failure. The faults are planted from Lua, in a process of their own.

local shrink = require "gpumem.builtin.support.shrink"
local support = require "spec.support"

local CHURN = 'return require "gpumem.builtin.churn"'

-- Lua that replaces a method of all streams. `real` is the method as it was.
local function sabotage(method, replacement)
  return ([[
    do
      local probe <close> = require("gpumem").simulator():stream()
      local metatable, real = debug.getmetatable(probe), probe.%s
      local index = metatable.__index
      function metatable.__index(self, key)
        return key == "%s" and %s or index(self, key)
      end
    end
  ]]):format(method, method, replacement)
end

local function churn_with(fault, ...)
  local path = support.temp_file("churn.lua", fault .. CHURN)
  local run = support.cli("run", path, ...)
  assert.equal(1, run.status, run.stdout .. run.stderr)
  return run.stdout
end

local function assert_shrinks(fault, failure, most_operations, ...)
  local output = churn_with(fault, ...)
  local script, count = output:match("(%-%- This script repeats it in (%d+) .*End of the script)")
  assert.is_true(script ~= nil and tonumber(count) <= most_operations, output)
  local broken, sound = support.lua(fault .. script), support.lua(script)
  assert.equal(1, broken.status)
  assert.matches(failure, broken.stderr)
  assert.same({ 0, "" }, { sound.status, sound.stderr })
end

describe("churn", function()
  it("shrinks a finding to a script that fails with the fault and passes without", function()
    local unordered = sabotage("use", "function(_, _, queue) return queue() end")
    assert_shrinks(unordered, "put .* in stream:use", 5, "--set", "resource=budget")
  end)

  local short_fill = sabotage("fill", [[function(stream, block, byte)
    assert(real(stream, block, byte))
    return real(stream, block:slice(block.bytes - 1), block.bytes > 300 and 0 or byte)
  end]])

  for _, case in ipairs { { "sim", "direct" }, { "cpu", "faulty/guard" } } do
    it(("shrinks wrong contents on %s over %s"):format(case[1], case[2]), function()
      assert_shrinks(short_fill, "wrong contents", 3,
        "--device", case[1], "--set", "resource=" .. case[2])
    end)
  end

  it("stops at Ctrl-C, and does not take that for a failure to shrink", function()
    local interrupt = sabotage("fill", 'function() error("interrupted!") end')
    local run = support.cli("run", support.temp_file("churn.lua", interrupt .. CHURN))
    assert.matches("interrupted", (run.stdout .. run.stderr):lower())
    assert.not_matches("; shrinking", run.stdout)
  end)

  it("gives the failure as it is when the operations alone do not repeat it", function()
    local once = "local calls = 0\n" .. sabotage("fill", [[function(...)
      calls = calls + 1
      assert(calls ~= 20, "a passing fault")
      return real(...)
    end]])
    assert.matches("a passing fault\n%s*There is no script for it", churn_with(once))
  end)
end)

describe("shrinking", function()
  it("leaves just the operations that a failure needs, with the plainest values", function()
    local random = math.random
    math.randomseed(1)
    for _ = 1, 50 do
      local operations, needed = {}, 0
      for i = 1, random(200) do
        operations[i] = { is_needed = random(20) == 1, bytes = random(100, 200) }
        needed = needed + (operations[i].is_needed and 1 or 0)
      end
      local plain = { { field = "bytes", values = { 1, 10, 50 } } }
      local rest = shrink(operations, plain, function(list)
        local count = 0
        for _, operation in ipairs(list) do
          count = count + (operation.is_needed and operation.bytes >= 10 and 1 or 0)
        end
        return count == needed
      end)
      assert.equal(needed, #rest)
      for _, operation in ipairs(rest) do
        assert.same({ is_needed = true, bytes = 10 }, operation)
      end
    end
  end)
end)
