-- One run of a scenario, from opening its device to the verdict.

local faults = require "gpumem.scenario.faults"
local gpumem = require "gpumem"
local judge = require "gpumem.scenario.verdict"
local values = require "gpumem.internal.values"
local words = require "gpumem.internal.words"

local internal = gpumem._internal

-- The prefix of the source names of gpumem's own modules.
local LIBRARY = debug.getinfo(1, "S").source:gsub("scenario/attempt%.lua$", "")

---@alias gpumem.scenario.Listener fun(what: "phase"|"log", text: string)

---@class gpumem.scenario.Order What to run. It is plain data if it is to go to a worker.
---@field source? string|gpumem.Scenario
---@field packed? table In place of `source`.
---@field device string|gpumem.Device
---@field seed integer
---@field gpus? integer
---@field settings table<string, any>
---@field fault? gpumem.scenario.Fault
---@field mark? string What the messages of that failure hold. It is set as the run begins.
---@field count_calls? boolean
---@field records? integer Keep this many records. If the run fails or `observe_pass` is set, they
---are packed for a report.
---@field observe_pass? boolean

---@class gpumem.scenario.Recording
---@field sink gpumem.Sink A memory sink with the records of every watched resource. It is emptied.
---@field is_cut boolean Whether the sink filled up.
---@field phases { name: string, order_counter: integer }[] Records of a higher counter follow.
---@field findings table[] Each also has `expected`, and `phase` if it was found in one.
---@field problems string[] Empty if it passed.
---@field phase? string Where it failed.
---@field seed integer

---@param order gpumem.scenario.Order
---@return gpumem.Device? device A handle of the run's own.
---@return string? message
---@return gpumem.Kind? kind
local function open_device(order)
  local device = order.device
  if type(device) ~= "string" then
    return internal.duplicate(device)
  elseif device == "sim" and (os.getenv("GPUMEM_STANDIN_RUN") or "") ~= "" and not order.fault then
    -- Under `gpumem exec`, so that the scenario's C libraries can use its memory.
    return gpumem.device(device)
  elseif device == "sim" then
    return gpumem.simulator { seed = order.seed, gpus = order.gpus }
  end
  return gpumem.device(device)
end

---@param device gpumem.Device
---@param fault gpumem.scenario.Fault
---@return (fun(): boolean)? was_reached
---@return string? message
---@return gpumem.Kind? kind
local function inject(device, fault)
  local function uses()
    return assert(device:calls())[fault.call] or 0
  end
  if not pcall(device.inject, device, faults.injection(fault)) then
    return values.fail("InvalidArgument", "gpumem makes no driver call named '%s'", fault.call)
  end
  local before = uses()
  return function()
    return uses() - before >= fault.use
  end
end

---With the scenario's Lua state gone, a failed call on the way must not have lost device memory
---or a handle.
---@param problems string[]
---@param device gpumem.Device
---@param gpus integer
local function check_cards_are_empty(problems, device, gpus)
  local lost = internal.audit.leaked_handles(device)
  local kept = 0
  for ordinal = 0, gpus - 1 do
    local card <close> = assert(device:gpu(ordinal))
    local info = card:info() or card:info()
    if not info then
      return
    end
    kept = kept + info.total_bytes - info.free_bytes
  end
  for _, noun in ipairs(values.sorted_keys(lost)) do
    if lost[noun] > 0 then
      table.insert(problems, ("leak: %s never given back to the driver"):format(
        words.count(lost[noun], noun)))
    end
  end
  if kept > 0 then
    table.insert(problems, ("leak: %s of the card was never given back to the driver"):format(
      internal.format_size(kept)))
  end
end

---@param order gpumem.scenario.Order
---@param play fun(device: gpumem.Device, sink: gpumem.Sink?): gpumem.scenario.Account?, any, any
---@param ends_state boolean Whether `play` leaves nothing of the scenario alive.
---@return gpumem.scenario.Verdict? verdict
---@return string? message
---@return gpumem.Kind? kind
local function conduct(order, play, ends_state)
  local device <close>, message, kind = open_device(order)
  if not device then
    return nil, message, kind
  end
  local _ <close> = internal.audit.begin(device, LIBRARY)
  local was_reached, account
  if order.fault and faults.is_for_programs(order.fault) then
    order.mark = ("(made to fail: %s)"):format(faults.format(order.fault))
  elseif order.fault then
    was_reached, message, kind = inject(device, order.fault)
    if not was_reached then
      return nil, message, kind
    end
    order.mark = internal.audit.mark_failure(device, order.fault.call, order.fault.use)
  end
  local sink <close> = order.records and assert(internal.prefix_sink(order.records)) or nil
  account, message, kind = play(device, sink)
  if not account then
    return nil, message, kind
  end
  internal.audit.begin_judging(0)
  if account.tally then
    faults.book(account.tally, "(cleanup)", assert(device:calls()))
  end
  local is_reached =
    order.fault and (account.program_met_fault or was_reached and was_reached() or false)
  local verdict, findings = judge(account, is_reached and order.mark or nil)
  verdict.isolate, verdict.tally = account.isolate, account.tally
  verdict.fault_was_reached = is_reached
  if order.fault and ends_state then
    check_cards_are_empty(verdict.problems, device, order.gpus or 1)
  end
  if sink and (order.observe_pass or #verdict.problems > 0) then
    verdict.observed = require "gpumem.report.observer" {
      sink = sink, phases = account.phases, findings = findings, problems = verdict.problems,
      phase = verdict.phase, seed = order.seed, is_cut = #sink == order.records,
    }
  end
  return verdict
end

local attempt = {}

---Runs it in this Lua state.
---@param order gpumem.scenario.Order
---@param tell gpumem.scenario.Listener
---@return gpumem.scenario.Verdict? verdict Nil if it could not be started.
---@return string? message
---@return gpumem.Kind? kind
function attempt.here(order, tell)
  -- The finalizers of the caller's garbage must not count against this run.
  internal.collect()
  return conduct(order, function(device, sink)
    return require "gpumem.scenario.run"(order, device, sink, tell)
  end, false)
end

local function play_in_new_state(order, device, sink)
  _G.pairs = require "gpumem.scenario.ordered_pairs"
  return require "gpumem.scenario.run"(order, device, sink, require("gpumem")._internal.notify)
end

---Runs it in a Lua state of its own. Only a worker may call this.
---@param order gpumem.scenario.Order
---@return gpumem.scenario.Verdict? verdict
---@return string? message
---@return gpumem.Kind? kind
function attempt.in_new_state(order)
  return conduct(order, function(device, sink)
    return select(2, assert(internal.in_new_state(play_in_new_state, order, device, sink)))
  end, true)
end

return attempt
