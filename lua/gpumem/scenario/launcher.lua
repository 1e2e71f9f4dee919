-- Starts the runs of a scenario: in a worker if it can be sent to one, else in this Lua state.

local attempt = require "gpumem.scenario.attempt"
local builtins = require "gpumem.scenario.builtins"
local definition = require "gpumem.scenario.definition"
local gpumem = require "gpumem"
local values = require "gpumem.internal.values"
local words = require "gpumem.internal.words"

---@class gpumem.scenario.Launcher
---@field name? string
---@field device_name string
---@field package given? string The file or built-in, as the caller named it.
---@field package device string|gpumem.Device
---@field package source? string|gpumem.Scenario
---@field package packed? table
---@field private log? fun(line: string)
---@field package is_remote boolean
---@field private worker? gpumem.Worker
---@field private timeout? number The worker's.
local Launcher = {}
Launcher.__index = Launcher

function Launcher:__close()
  if self.worker then
    self.worker:close()
    self.worker = nil
  end
end

---@param flags string[] Those that choose the run.
---@param settings table<string, any>
---@return string? command Nil for a scenario that is no file, or a parameter that is a table.
function Launcher:command(flags, settings)
  if not self.given then
    return nil
  end
  local parts = { "gpumem run", words.for_shell((self.given:gsub("^%-", "./-"))), "--device",
    self.device_name, table.concat(flags, " ") }
  for _, key in ipairs(values.sorted_keys(settings)) do
    if type(settings[key]) == "table" then
      return nil
    end
    table.insert(parts, "--set " .. words.for_shell(key .. "=" .. words.as_argument(settings[key])))
  end
  return table.concat(parts, " ")
end

local function attempt_in_worker(order)
  return require("gpumem.scenario.attempt").in_new_state(order)
end

---@private
---@param order gpumem.scenario.Order
---@param timeout? number
---@param tell gpumem.scenario.Listener
---@return boolean? answered, any ... As worker:call gives.
function Launcher:call_worker(order, timeout, tell)
  if not self.worker or self.timeout ~= timeout then
    self:__close()
    local worker, message, kind = gpumem.worker { timeout = timeout }
    if not worker then
      return true, nil, message, kind
    end
    self.worker, self.timeout = worker, timeout
  end
  return gpumem._internal.call_listening(self.worker, tell, attempt_in_worker, order)
end

---@param order table A gpumem.scenario.Order, but for its scenario and device.
---@param timeout? number
---@return gpumem.scenario.Verdict? verdict Nil if it could not be started.
---@return string? message
---@return gpumem.Kind? kind Beside a verdict, why the worker gave none.
function Launcher:run(order, timeout)
  order.source, order.packed, order.device = self.source, self.packed, self.device
  local phase
  local function tell(what, text)
    phase = what == "phase" and text or phase
    if self.log then
      self.log(what == "phase" and "== " .. words.printable(text) or text)
    end
  end
  if not self.is_remote then
    return attempt.here(order, tell)
  end
  local answered, verdict, message, kind = self:call_worker(order, timeout, tell)
  if not answered then
    -- The first traceback is the scenario's, and any others are the runner's.
    local problem = verdict:match("^(Timeout: .-\nstack traceback:.-)\nstack traceback:") or verdict
    problem = problem:gsub("^Crashed: .* exited with status.*", "%0; was os.exit called?")
    return { problems = { problem }, phase = phase }, nil, message
  elseif verdict and verdict.isolate then
    self:__close()
  end
  return verdict, message, kind
end

local launcher = {}

---@param device string|gpumem.Device
---@return string
local function name_of(device)
  local text = tostring(device)
  return type(device) == "string" and text or text:match(": (cuda:%d+)") or text:match(": (%a+)")
end

---@param source string|function|gpumem.Scenario
---@param device string|gpumem.Device
---@param log? fun(line: string)
---@return gpumem.scenario.Launcher? launcher
---@return string? message
---@return gpumem.Kind? kind
function launcher.open(source, device, log)
  local self = setmetatable(
    { source = source, device = device, device_name = name_of(device), log = log }, Launcher)
  if type(source) == "string" then
    local path, message, kind = builtins.resolve(source)
    if not path then
      return nil, message, kind
    end
    self.given, self.name = source, source:match("[^/]*$")
    self.source, self.is_remote = path, type(device) == "string"
  end
  if self.is_remote then
    return self
  end
  local _ <close> = definition.search_beside(self.source)
  local loaded, message, kind = definition.load(self.source)
  if loaded and loaded.isolate then
    self.is_remote, self.device = true, self.device_name
    if type(source) ~= "string" then
      self.source, self.packed = nil, definition.pack(loaded)
    end
  end
  return loaded and self, message, kind
end

return launcher
