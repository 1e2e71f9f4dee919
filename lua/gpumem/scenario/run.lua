-- The part of a run that happens in the scenario's Lua state: the object that it is given, and what
-- can be said about it before that state ends. attempt.lua has the rest.

local definition = require "gpumem.scenario.definition"
local faults = require "gpumem.scenario.faults"
local gpumem = require "gpumem"
local leaks = require "gpumem.scenario.leaks"
local misuse = require "gpumem.internal.misuse"
local values = require "gpumem.internal.values"

local internal = gpumem._internal

local FINDING_KINDS = {
  Race = true,
  UseAfterFree = true,
  OutOfBounds = true,
  UninitializedRead = true,
  DriverMisuse = true,
}

---@class gpumem.Run
---@field device gpumem.Device
---@field seed integer
---@field params table<string, any>
local Run = {}
Run.__index = Run

---@class gpumem.scenario.Account What a run leaves behind, as plain data.
---@field isolate? boolean
---@field error? string With its traceback.
---@field problems string[]
---@field phase? string The last one entered.
---@field phases { name: string, order_counter: integer }[] Only if there is a sink.
---@field expected table<string, boolean>
---@field found_in table<string, string|false> The phase of each finding so far, by its message.
---@field tally? gpumem.scenario.Tally

---@class gpumem.scenario.Progress
---@field account gpumem.scenario.Account
---@field device gpumem.Device A handle that the scenario cannot close.
---@field sink? gpumem.Sink
---@field tell gpumem.scenario.Listener
---@field watches gpumem.scenario.Watch[]
---@field recorded gpumem.Resource[] Those that log to the sink.

---Kept apart, so that a run has no fields but the documented ones.
---@type table<gpumem.Run, gpumem.scenario.Progress>
local progress_of = setmetatable({}, { __mode = "k" })

---@param run gpumem.Run
---@return gpumem.scenario.Progress
local function progress(run)
  return progress_of[run] or error("call a run's methods with a colon, as in run:log(...)", 3)
end

---@param state gpumem.scenario.Progress
local function end_phase(state)
  local account = state.account
  for _, finding in ipairs(state.device:findings()) do
    if account.found_in[finding.message] == nil then
      account.found_in[finding.message] = account.phase or false
    end
  end
  if account.tally then
    faults.book(account.tally, account.phase or "(start)", assert(state.device:calls()))
  end
end

---Names what follows, for the log and for a failure's report.
---@param name string
function Run:phase(name)
  local state = progress(self)
  misuse.expect(name, "string", "a phase's name")
  end_phase(state)
  state.account.phase = name
  if state.sink then
    table.insert(state.account.phases,
      { name = name, order_counter = internal.mark_order_counter() })
  end
  state.tell("phase", name)
  -- Last, so that garbage which only some kinds of run make above cannot move a later collection.
  internal.collect()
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
function Run:expect(kind)
  local state = progress(self)
  if not FINDING_KINDS[kind] then
    error(("'%s' is no kind of finding; the kinds are %s"):format(kind,
      table.concat(values.sorted_keys(FINDING_KINDS), ", ")), 2)
  end
  state.account.expected[kind] = true
end

---Logs the resource to the run's sink, unless its blocks reach that further down.
---@param state gpumem.scenario.Progress
---@param resource gpumem.Resource A handle to take over.
---@return gpumem.Resource
local function record(state, resource)
  for _, earlier in ipairs(state.recorded) do
    if internal.stands_on(resource, earlier) then
      return resource
    end
  end
  local inner <close> = resource
  local logged = assert(gpumem.resource.logging(inner, state.sink))
  table.insert(state.recorded, internal.duplicate(logged))
  return logged
end

---Checks the resource for leaks when the scenario ends.
---@param resource gpumem.Resource?
---@param why? string A failed constructor's message, which is then raised.
---@return gpumem.Resource logged The resource to allocate from.
function Run:watch(resource, why)
  local state = progress(self)
  if resource == nil and type(why) == "string" then
    error(why, 2)
  end
  misuse.expect(resource, "resource", "what run:watch is given")
  local watch, logged = leaks.watch(resource --[[@as gpumem.Resource]])
  table.insert(state.watches, watch)
  logged = state.sink and record(state, logged) or logged
  internal.collect()
  return logged
end

---Those that are still open on the device, the oldest stream first.
---@param device gpumem.Device
---@return gpumem.Executor[]
local function executors_on(device)
  local found = {}
  for exec in next, internal.executors() do
    local is_open, own = pcall(function() return exec.device end)
    found[#found + 1] = is_open and own == device and exec or nil
  end
  table.sort(found, function(a, b) return a.stream.id < b.stream.id end)
  return found
end

---@param state gpumem.scenario.Progress
---@param is_injected boolean
local function clean_up(state, is_injected)
  -- The injected failure may land on a call of ours, or be kept from a finalizer for one.
  local function insist(method, object)
    local done, message, kind = method(object)
    if not done and is_injected then
      return method(object)
    end
    return done, message, kind
  end
  local device, account = state.device, state.account
  -- Poison that the scenario has met is its own business, but a fault that it never saw is not.
  local poison_is_meant = internal.known_poisoned(device) or account.expected.OutOfBounds
  -- Twice, because a finalizer may drop the last reference to a block.
  internal.collect()
  internal.collect()
  -- Storage that only an executor's queue holds is no leak.
  for _, exec in ipairs(executors_on(device)) do
    insist(exec.synchronize, exec)
  end
  local synchronized, message, kind = insist(device.synchronize, device)
  if not synchronized and not (kind == "Poisoned" and poison_is_meant) then
    table.insert(account.problems, message)
  end
  for _, resource in ipairs(state.recorded) do
    resource:close()
  end
  for _, watch in ipairs(state.watches) do
    watch:finish(account.problems, insist)
  end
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
  local account = { problems = {}, phases = {}, expected = {}, found_in = {} }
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
    account = account, device = device, sink = sink, tell = tell, watches = {}, recorded = {},
  }
  progress_of[run] = state
  internal.collect()
  local finished, failure = definition.call(scenario.run, run)
  local refusal = not finished and not account.phase and failure:match("^parameter '[^\n]*")
  if refusal then
    return values.fail("InvalidArgument", "%s", refusal)
  end
  account.error = not finished and failure or nil
  end_phase(state)
  clean_up(state, order.fault ~= nil)
  return account
end
