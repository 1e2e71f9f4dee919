-- The part of a run that happens in the scenario's Lua state: the object that it is given, and the
-- call of its function. attempt.lua has the rest.

local clean_up = require "gpumem.scenario.clean_up"
local definition = require "gpumem.scenario.definition"
local faults = require "gpumem.scenario.faults"
local gpumem = require "gpumem"
local misuse = require "gpumem.internal.misuse"
local values = require "gpumem.internal.values"

local internal = gpumem._internal

local FINDING_KINDS = {
  Race = true,
  UseAfterFree = true,
  OutOfBounds = true,
  UninitializedRead = true,
  DriverMisuse = true,
  BarrierMisuse = true,
  AccessMisuse = true,
  Fault = true,
}

-- A collection at every phase would make a run's time grow with the square of its length.
local PHASES_THAT_COLLECT = 100

---@class gpumem.Run
---@field device gpumem.Device
---@field seed integer
---@field params table<string, any>
local Run = {}
Run.__index = Run

---@class gpumem.scenario.Account What a run leaves behind, as plain data.
---@field isolate? boolean
---@field errors string[] With tracebacks. Closing a variable after an error may raise another.
---@field problems string[]
---@field phase? string The last one entered.
---@field phases { name: string, order_counter: integer }[] Only if there is a sink.
---@field expected table<string, boolean>
---@field spans { phase: string?, last_finding: integer }[] The phases that had findings.
---@field tally? gpumem.scenario.Tally
---@field program_findings table[] Those of run:exec, each with its phase.
---@field program_problems string[]
---@field program_met_fault? boolean

---@class gpumem.scenario.Progress
---@field order gpumem.scenario.Order
---@field program_calls table<string, integer> The driver calls of run:exec so far.
---@field account gpumem.scenario.Account
---@field device gpumem.Device A handle that the scenario cannot close.
---@field sink? gpumem.Sink
---@field tell gpumem.scenario.Listener
---@field phases integer How many have begun.
---@field refusal? string

---Kept apart, so that a run has no fields but the documented ones.
---@type table<gpumem.Run, gpumem.scenario.Progress>
local progress_of = setmetatable({}, { __mode = "k" })

---@param run gpumem.Run
---@return gpumem.scenario.Progress
local function progress(run)
  return progress_of[run] or error("call a run's methods with a colon, as in run:log(...)", 3)
end

---@param state gpumem.scenario.Progress
---@return integer order_counter Records of a higher one come later.
local function end_phase(state)
  local account = state.account
  local latest, listed, order_counter = account.spans[#account.spans], internal.audit.end_phase()
  if listed > (latest and latest.last_finding or 0) then
    table.insert(account.spans, { phase = account.phase, last_finding = listed })
  end
  if account.tally then
    local calls = faults.allocations_among(state.program_calls, true)
    for call, count in pairs(assert(state.device:calls())) do
      calls[call] = count
    end
    faults.book(account.tally, account.phase or "(start)", calls)
  end
  return order_counter
end

---Names what follows, for the log and for a failure's report.
---@param name string
function Run:phase(name, ...)
  local state = progress(self)
  misuse.expect(name, "string", "a phase's name")
  misuse.no_more(1, ...)
  internal.pause_pacer(true)
  local order_counter = end_phase(state)
  state.account.phase = name
  if state.sink then
    table.insert(state.account.phases, { name = name, order_counter = order_counter })
  end
  state.tell("phase", name)
  internal.pause_pacer(false)
  state.phases = state.phases + 1
  if state.phases <= PHASES_THAT_COLLECT then
    internal.collect()
  end
end

---Logs the values on one line.
---@param ... any
function Run:log(...)
  local words = table.pack(...)
  for i = 1, words.n do
    words[i] = tostring(words[i])
  end
  progress(self).tell("log", table.concat(words, " "))
end

---Says that the scenario causes a finding of this kind on purpose. It fails if there is none.
---@param kind gpumem.FindingKind
function Run:expect(kind, ...)
  local state = progress(self)
  misuse.no_more(1, ...)
  if not FINDING_KINDS[kind] then
    error(("'%s' is no kind of finding; the kinds are %s"):format(kind,
      table.concat(values.sorted_keys(FINDING_KINDS), ", ")), 2)
  end
  state.account.expected[kind] = true
end

---Ends the run as bad input, and not as a failure.
---@param message string Says which parameter's value will not do.
---@return any never
function Run:refuse(message, ...)
  local state = progress(self)
  misuse.expect(message, "string", "a refusal's message")
  misuse.no_more(1, ...)
  state.refusal = message
  error(message, 0)
end

---Runs a CUDA program on a simulator of its own. What is wrong with it fails this run.
---@param program string[]
---@param options? gpumem.exec.Options
---@return gpumem.scenario.Result
function Run:exec(program, options, ...)
  local state, allowed = progress(self), require "gpumem.exec.options"
  misuse.no_more(2, ...)
  misuse.raise(allowed.misuse(program, options or {}, allowed.OF_A_STEP))
  local result, message = require "gpumem.exec.step"(state, program, options or {})
  return result or self:refuse((assert(message):gsub("^InvalidArgument: ", "")))
end

---Adds the resource to the charts of the run's report.
---@param resource gpumem.Resource?
---@param why? string A failed constructor's message, which is then raised.
---@return gpumem.Resource logged The resource to allocate from.
function Run:watch(resource, why, ...)
  local state = progress(self)
  if resource == nil and type(why) == "string" then
    error(why, 2)
  end
  misuse.expect(resource, "resource", "what run:watch is given")
  misuse.no_more(1, why, ...)
  ---@cast resource gpumem.Resource
  internal.pause_pacer(true)
  local is_charted = state.sink and not internal.logs_to(resource, state.sink)
  local nowhere <close> = assert(gpumem.sink.null())
  local logged = assert(gpumem.resource.logging(resource, is_charted and state.sink or nowhere))
  internal.pause_pacer(false)
  return logged
end

---@param order gpumem.scenario.Order
---@return gpumem.Scenario? scenario With its parameters settled.
---@return string? message
---@return gpumem.Kind? kind
local function prepare(order)
  local loaded, message, kind = definition.load(order.source or definition.unpack(order.packed))
  if not loaded then
    return nil, message, kind
  end
  local params
  params, message, kind = definition.params(loaded.params or {}, order.settings)
  return params and { run = loaded.run, params = params, isolate = loaded.isolate }, message, kind
end

---Loads the scenario and runs it once. Gives nil only if it cannot be started.
---@param order gpumem.scenario.Order
---@param device gpumem.Device
---@param sink? gpumem.Sink
---@param tell gpumem.scenario.Listener
---@return gpumem.scenario.Account? account
---@return string? message
---@return gpumem.Kind? kind
return function(order, device, sink, tell)
  local _ <close> = definition.search_beside(order.source)
  local _ <close> = internal.pace_collector()
  local account =
    { phases = {}, expected = {}, spans = {}, program_findings = {}, program_problems = {} }
  account.tally = order.count_calls and faults.tally(assert(device:calls())) or nil
  math.randomseed(order.seed)
  local scenario, message, kind = prepare(order)
  if not scenario then
    return nil, message, kind
  end
  account.isolate = scenario.isolate

  local own <close> = internal.duplicate(device)
  local run = setmetatable({ device = own, seed = order.seed, params = scenario.params }, Run)
  local state = {
    order = order, account = account, device = device, sink = sink, tell = tell, phases = 0,
    program_calls = {},
  }
  progress_of[run] = state
  internal.collect()
  account.errors = select(2, definition.call(scenario.run, run))
  local ending = account.errors[1]
  if state.refusal and (not ending or ending:sub(1, #state.refusal) == state.refusal) then
    return values.fail("InvalidArgument", "%s", state.refusal)
  end
  end_phase(state)
  account.problems = clean_up(device, order.mark)
  return account
end
