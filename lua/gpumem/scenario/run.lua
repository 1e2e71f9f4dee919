-- One run of a scenario: the object that it is given, and the verdict on it.

local gpumem = require "gpumem"
local leaks = require "gpumem.scenario.leaks"

local FINDING_KINDS = {
  Race = true,
  UseAfterFree = true,
  OutOfBounds = true,
  UninitializedRead = true,
  DriverMisuse = true,
}

local FINDINGS_SHOWN = 10

---@class gpumem.Run
---@field device gpumem.Device
---@field seed integer
---@field params table<string, any>
local Run = {}
Run.__index = Run

---@class gpumem.scenario.Progress
---@field log fun(line: string)
---@field phase? string
---@field expected table<string, boolean>
---@field watches gpumem.scenario.Watch[]

---Kept apart, so that a run has no fields but the documented ones.
---@type table<gpumem.Run, gpumem.scenario.Progress>
local progress_of = setmetatable({}, { __mode = "k" })

---@param run gpumem.Run
---@return gpumem.scenario.Progress
local function progress(run)
  return progress_of[run] or error("call a run's methods with a colon, as in run:log(...)", 3)
end

---Names what follows, for the log and for a failure's report.
---@param name string
function Run:phase(name)
  local state = progress(self)
  if type(name) ~= "string" then
    error("a phase's name must be a string, not a " .. type(name), 2)
  end
  state.phase = name
  state.log("== " .. name)
end

---Logs the values on one line.
---@param ... any
function Run:log(...)
  local words = table.pack(...)
  for i = 1, words.n do
    words[i] = tostring(words[i])
  end
  progress(self).log(table.concat(words, " "))
end

---Says that the scenario causes a finding of this kind on purpose. It fails if there is none.
---@param kind gpumem.FindingKind
function Run:expect(kind)
  local state = progress(self)
  if not FINDING_KINDS[kind] then
    error(("'%s' is no kind of finding; use Race, UseAfterFree, OutOfBounds, UninitializedRead "
      .. "or DriverMisuse"):format(kind), 2)
  end
  state.expected[kind] = true
end

---Checks the resource for leaks when the scenario ends.
---@param resource gpumem.Resource
---@return gpumem.Resource logged The resource to allocate from.
function Run:watch(resource)
  local state = progress(self)
  local watch, logged = leaks.watch(resource)
  table.insert(state.watches, watch)
  return logged
end

---Adds the traceback, down to the scenario's own function.
---@param failure any
---@return string
local function with_traceback(failure)
  local text = debug.traceback(tostring(failure), 2)
  return (text:gsub("\n%s*%[C%]: in function 'xpcall'\n[^\n]*gpumem/scenario/run%.lua.*$", ""))
end

---@param problems string[]
---@param findings gpumem.Finding[]
---@param first integer Those before it are not this run's.
---@param expected table<string, boolean>
local function judge_findings(problems, findings, first, expected)
  local seen, unexpected = {}, 0
  for i = first, #findings do
    local finding = findings[i]
    seen[finding.kind] = true
    if not expected[finding.kind] then
      unexpected = unexpected + 1
      problems[#problems + 1] = unexpected <= FINDINGS_SHOWN and finding.message or nil
    end
  end
  if unexpected > FINDINGS_SHOWN then
    problems[#problems + 1] = ("and %d more findings"):format(unexpected - FINDINGS_SHOWN)
  end
  local missing = {}
  for kind in pairs(expected) do
    missing[#missing + 1] = not seen[kind] and kind or nil
  end
  table.sort(missing)
  for _, kind in ipairs(missing) do
    problems[#problems + 1] = ("expected a finding of kind %s, but there was none"):format(kind)
  end
end

---Runs the function once.
---@param body fun(run: gpumem.Run)
---@param fields { device: gpumem.Device, seed: integer, params: table<string, any> }
---@param log fun(line: string)
---@return string[] problems Empty if it passed.
---@return string? phase The last phase that it entered.
return function(body, fields, log)
  local device <close> = gpumem._internal.duplicate(fields.device)
  local first_finding = #device:findings() + 1
  local run = setmetatable(fields, Run) --[[@as gpumem.Run]]
  local state = { log = log, expected = {}, watches = {} }
  progress_of[run] = state

  local finished, failure = xpcall(body, with_traceback, run)
  local problems = { not finished and failure or nil }
  -- Poison that the scenario has met is its own business, but a fault that it never saw is not.
  local poison_is_meant = gpumem._internal.known_poisoned(device) or state.expected.OutOfBounds
  -- Twice, because a finalizer may drop the last reference to a block.
  collectgarbage()
  collectgarbage()
  local synchronized, message, kind = device:synchronize()
  if not synchronized and not (kind == "Poisoned" and poison_is_meant) then
    problems[#problems + 1] = message
  end
  -- After an error, blocks that it never got to free are no news.
  for _, watch in ipairs(state.watches) do
    watch:finish(finished and problems or {})
  end
  judge_findings(problems, device:findings(), first_finding, state.expected)
  return problems, state.phase
end
