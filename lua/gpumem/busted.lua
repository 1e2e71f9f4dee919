-- Assertions for busted. Requiring this adds them to luassert's `assert`.

local internal = require("gpumem")._internal
local leaks = require "gpumem.scenario.leaks"
local luassert = require "luassert"
local say = require "say"
local values = require "gpumem.internal.values"
local words = require "gpumem.internal.words"

local FINDINGS_SHOWN = 10

local unpack = table.unpack or rawget(_G, "unpack")

-- LuaJIT does not show whether a call's results were dropped, so there any fault counts.
local UNSEEN = _VERSION == "Lua 5.1" and "" or "; the spec never saw this fault"

---Each check gives whether it holds, what to say if not, and the assertion's result.
---@type table<string, fun(...): boolean, string?, any>
local checks = { all_close = require "gpumem.busted.all_close" }

---Raises whether or not the assertion is negated.
---@param holds any
---@param format string
---@param ... any
local function demand(holds, format, ...)
  if not holds then
    error(format:format(...), 0)
  end
end

---@param name string
---@param value any
---@param handle_type string
local function demand_handle(name, value, handle_type)
  demand(values.type_of(value) == handle_type,
    "assert.%s needs a %s, not %s", name, handle_type, tostring(value))
end

---@param resource gpumem.Resource
function checks.no_leaks(resource)
  demand_handle("no_leaks", resource, "resource")
  -- Asked first, so that a block which the collector frees below is known by its tag.
  local collected_before, before = resource:stats().collected_blocks, assert(resource:live())
  -- Twice, because a finalizer may drop the last reference to a block.
  collectgarbage()
  collectgarbage()
  local lines, live, gone, is_live = {}, assert(resource:live()), {}, {}
  for _, block in ipairs(live) do
    is_live[block.generation] = true
  end
  for _, block in ipairs(before) do
    gone[#gone + 1] = not is_live[block.generation] and block or nil
  end
  leaks.describe(lines, live, "still live")
  local collected = resource:stats().collected_blocks
  -- Storage that was dropped is freed by now too, and is no leak: then the tags are not known.
  if collected - collected_before == #gone then
    leaks.describe(lines, gone, "left to the garbage collector")
    collected = collected_before
  end
  if collected > 0 then
    lines[#lines + 1] = ("leak: %s left to the garbage collector"):format(
      words.count(collected, "block"))
  end
  return #lines == 0, table.concat(lines, "\n")
end

---@param device gpumem.Device
function checks.no_findings(device)
  demand_handle("no_findings", device, "device")
  local fault = internal.audit.unseen_fault(device)
  local findings, lines = device:findings(), {}
  for i = 1, math.min(#findings, FINDINGS_SHOWN) do
    lines[i] = words.printable(findings[i].message)
  end
  local more = #findings - #lines + (findings --[[@as table]].omitted or 0)
  lines[#lines + 1] = more > 0 and ("and %d more findings"):format(more) or nil
  lines[#lines + 1] = fault and words.printable_lines(fault) .. UNSEEN
  return #lines == 0, table.concat(lines, "\n")
end

---@param wanted gpumem.Kind
---@param ... any A call's results.
function checks.fails_with(wanted, ...)
  demand(type(wanted) == "string" and select("#", ...) > 0,
    "assert.fails_with needs a kind and then a call, as in fails_with(\"Io\", file:flush())")
  local value, message, kind = ...
  if value ~= nil then
    return false, ("Expected %s, but the call gave %s"):format(wanted, tostring(value))
  elseif kind == nil then
    return false, ("Expected %s, but the call gave nil and no kind (%s); it must be the last "
      .. "argument"):format(wanted, message or "no message")
  end
  return kind == wanted, ("Expected %s, but the call failed with %s"):format(wanted, message),
    message
end

---@param records table
---@param path string
function checks.matches_golden(records, path)
  local matches, message = require("gpumem.golden").compare(records, path)
  return matches == true, message
end

---@param result gpumem.scenario.Result? What scenario.run or scenario.exec gave.
---@param message? string
function checks.passes(result, message)
  demand(result ~= nil or message == nil, "It could not be started: %s", message)
  demand(type(result) == "table" and type(result.failures) == "table",
    "assert.passes needs the result of scenario.run or scenario.exec, not %s", tostring(result))
  ---@cast result gpumem.scenario.Result
  local failure, lines = result.failures[1], {}
  if failure then
    lines[1] = ("Failed with seed %d%s:\n%s"):format(failure.seed,
      failure.fail and ", with " .. failure.fail .. " made to fail" or "", failure.message)
    lines[#lines + 1] = failure.command and "To repeat it: " .. failure.command
    lines[#lines + 1] =
      result.runs > 1 and ("%d of %d runs failed"):format(#result.failures, result.runs) or nil
  end
  return result.passed == true, words.printable_lines(table.concat(lines, "\n"))
end

local NEGATED = {
  passes = "Expected a run to fail, but all passed",
  all_close = "Expected an element that is not close, but all are",
  no_leaks = "Expected a leak, but there is none",
  no_findings = "Expected a finding, but there is none",
  fails_with = "Expected the call not to fail with that kind",
  matches_golden = "Expected the records to differ from the golden file",
}

-- One more may follow, which is the message of a failure, as in luassert's own assertions.
local ARGUMENTS = { all_close = 3, no_leaks = 1, no_findings = 1, matches_golden = 2, passes = 1 }

say:set("assertion.gpumem.positive", "%s")
for name, check in pairs(checks) do
  local negative = ("assertion.gpumem.%s.negative"):format(name)
  say:set(negative, NEGATED[name])
  luassert:register("assertion", name, function(state, arguments, level)
    if name == "all_close" and arguments.n == 3 and type(arguments[3]) == "string" then
      arguments[3], arguments[4], arguments.n = nil, arguments[3], 4
    end
    local is_unstarted = name == "passes" and arguments[1] == nil
    for position = (not is_unstarted and ARGUMENTS[name] or arguments.n) + 1, arguments.n do
      local extra = arguments[position]
      if position == ARGUMENTS[name] + 1 and type(extra) == "string" then
        state.failure_message = extra
      elseif extra ~= nil then
        error(("assert.%s does not take %s as argument #%d"):format(name, values.show(extra),
          position), (level or 1) + 1)
      end
    end
    local checked, holds, seen, result = pcall(check, unpack(arguments, 1, arguments.n))
    if not checked then
      error(holds, (level or 1) + 1)
    end
    arguments[1], arguments.n, arguments.nofmt = seen, 1, { true }
    return holds, { result }
  end, "assertion.gpumem.positive", negative)
end

return luassert
