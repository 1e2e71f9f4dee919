-- Issues the operations of one layer, and measures them for the performance assertions.

local check = require("gpumem.internal.values").check
local gpumem = require "gpumem"
local scope = require "gpumem.internal.scope"

local native = gpumem._internal.prune

-- An executor forgets its operations at this many, so that a long run holds little memory.
local MOST_REMEMBERED = 20000

---What was issued on one executor. Equal contents get one name: an operation's result is named
---after the operation, and storage that pruning left as it was keeps the name that it had.
---@class gpumem.prune.History
---@field issued integer
---@field repeated integer
---@field remembered integer
---@field numbers table<string, integer> Of each operation, by its parameters and inputs' names.
---@field names table<string, string|integer> By native.contents.

---@type table<any, gpumem.prune.History>
local histories = setmetatable({}, { __mode = "k" })

---@class gpumem.prune.Meter
---@field exec gpumem.Executor
---@field clock fun(): number
---@field history gpumem.prune.History
---@field seconds { importance: number, mask: number }
---@field calibration_calls integer
local Meter = {}
Meter.__index = Meter

---@param storage gpumem.Storage
---@return string|integer
function Meter:name_of(storage)
  local contents = native.contents(storage)
  return self.history.names[contents] or contents
end

---@param storage gpumem.Storage
---@param name string|integer
function Meter:give_name(storage, name)
  self.history.names[native.contents(storage)] = name
  self.history.remembered = self.history.remembered + 1
end

---Counts an operation, and gives the name of its result.
---@param ... any Its own name, its parameters and its inputs.
---@return integer
function Meter:note(...)
  local history, parts = self.history, table.pack(...)
  if history.remembered >= MOST_REMEMBERED then
    history.remembered, history.numbers, history.names = 0, {}, {}
  end
  for i = 1, parts.n do
    local part = parts[i]
    parts[i] = tostring(type(part) == "userdata" and self:name_of(part --[[@as any]]) or part)
  end
  local key = table.concat(parts, " ")
  history.issued = history.issued + 1
  if history.numbers[key] then
    history.repeated = history.repeated + 1
  else
    history.numbers[key] = history.issued
    history.remembered = history.remembered + 1
  end
  return history.numbers[key]
end

---Records a step on the device. src/ops/prune/operations.h lists them.
---@param name string
---@param weights gpumem.Storage
---@param given? { extra: gpumem.Storage?, wanted: integer?, height: integer?, width: integer? }
---@return gpumem.Storage result
function Meter:step(name, weights, given)
  given = given or {}
  local number = self:note(name, weights, given.extra, given.wanted, given.height, given.width)
  local result = check(native.step(self.exec, name, weights, given.extra, given.wanted,
    given.height, given.width))
  self:give_name(result, number)
  return result
end

---Runs a step whose result is a tally, and waits for that.
---@param name string
---@param weights gpumem.Storage
---@param given? table
---@return { non_finite: integer, zeros: integer, cleared: integer, grouped: integer }
function Meter:tally(name, weights, given)
  local before = self:name_of(weights)
  local result <close> = self:step(name, weights, given)
  local non_finite, zeros, cleared, grouped = table.unpack(check(result:read()))
  self:give_name(weights, cleared == 0 and before or "after " .. self:name_of(result))
  return { non_finite = non_finite, zeros = zeros, cleared = cleared, grouped = grouped }
end

---Gives a value to <close>. Until then, time counts towards the phase.
---@param phase "importance"|"mask"
---@return table
function Meter:timing(phase)
  local start = self.clock()
  return scope.on_exit(function()
    self.seconds[phase] = self.seconds[phase] + self.clock() - start
  end)
end

---Gives a value to <close>. Until then, driver calls count as calibration's.
---@return table
function Meter:calibrating()
  local start = native.counters(self.exec)
  return scope.on_exit(function()
    self.calibration_calls = self.calibration_calls + native.counters(self.exec) - start
  end)
end

local meter = {}

---@param exec gpumem.Executor
---@param clock? fun(): number
---@return gpumem.prune.Meter
function meter.new(exec, clock)
  histories[exec] = histories[exec]
    or { issued = 0, repeated = 0, remembered = 0, numbers = {}, names = {} }
  return setmetatable({
    exec = exec, clock = clock or gpumem._internal.clock, history = histories[exec],
    seconds = { importance = 0.0, mask = 0.0 }, calibration_calls = 0,
  }, Meter)
end

---@param part number
---@param whole number
---@return number
local function percent(part, whole)
  return whole > 0 and 100 * part / whole or 0.0
end

---@param exec gpumem.Executor
---@param meters gpumem.prune.Meter[] One for each layer.
---@return table<string, number>
function meter.measurements(exec, meters)
  local importance, mask, calls = 0.0, 0.0, 0
  for _, layer in ipairs(meters) do
    importance = math.max(importance, layer.seconds.importance)
    mask = math.max(mask, layer.seconds.mask)
    calls = calls + layer.calibration_calls
  end
  local history = histories[exec] or { issued = 0, repeated = 0 }
  local _, peak, taken = native.counters(exec)
  return {
    pruning_importance_latency = 1000 * importance,
    pruning_mask_generation_latency = 1000 * mask,
    pruning_memory_budget = peak,
    calibration_syscall_budget = calls,
    detect_redundant_computation = percent(history.repeated, history.issued),
    detect_memory_thrashing = percent(taken - peak, taken),
  }
end

return meter
