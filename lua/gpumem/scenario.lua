-- Runs stress scenarios.

local definition = require "gpumem.scenario.definition"
local gpumem = require "gpumem"
local run_once = require "gpumem.scenario.run"

---@class gpumem.scenario.Options
---@field device? string|gpumem.Device Default "sim": a fresh simulator with the seed.
---@field seed? integer Default 0.
---@field params? table<string, any> Strings are converted to the type of the default.
---@field log? fun(line: string) Gets phases and run:log lines. By default they are dropped.

---@class gpumem.scenario.Failure
---@field seed integer
---@field message string
---@field phase? string
---@field command? string Repeats the failure; only for a scenario in a file.

---@class gpumem.scenario.Result
---@field passed boolean
---@field runs integer
---@field failures gpumem.scenario.Failure[]

local OPTION_TYPES = {
  device = { string = true, userdata = true },
  seed = { integer = true },
  params = { table = true },
  log = { ["function"] = true },
}

---@param options table
local function check_options(options)
  if type(options) ~= "table" then
    error("options must be a table, not a " .. type(options), 3)
  end
  for key, value in pairs(options) do
    local given = math.type(value) or type(value)
    if not OPTION_TYPES[key] then
      local known = table.concat(definition.sorted_keys(OPTION_TYPES), ", ")
      error(("unknown option '%s'; the options are %s"):format(key, known), 3)
    elseif not OPTION_TYPES[key][given] then
      error(("option '%s' cannot be a %s"):format(key, given), 3)
    end
  end
end

---@param device string|gpumem.Device
---@param seed integer
---@return gpumem.Device? device A handle of the run's own.
---@return string? message
---@return gpumem.Kind? kind
local function open_device(device, seed)
  if type(device) ~= "string" then
    return gpumem._internal.duplicate(device)
  elseif device == "sim" then
    return gpumem.simulator { seed = seed }
  end
  return gpumem.device(device)
end

---@param word string
---@return string
local function shell_quote(word)
  return word:find("^[%w_./:=+,@-]+$") and word or "'" .. word:gsub("'", [['\'']]) .. "'"
end

---@param path string
---@param device gpumem.Device|string
---@param seed integer
---@param settings table<string, any>
---@return string
local function command_for(path, device, seed, settings)
  if type(device) ~= "string" then
    device = tostring(device):match("cuda:%d+") or tostring(device):match(": (%a+)")
  end
  local words = { "gpumem", "run", shell_quote(path), "--device", device }
  table.insert(words, (seed < 0 and "--seed=%d" or "--seed %d"):format(seed))
  for _, key in ipairs(definition.sorted_keys(settings)) do
    local value = settings[key]
    local text = math.type(value) == "float" and ("%.17g"):format(value) or tostring(value)
    table.insert(words, "--set " .. shell_quote(key .. "=" .. text))
  end
  return table.concat(words, " ")
end

local scenario = {}

---Runs a scenario. A failed run is still a result; nil means that it could not be started.
---@param source string|gpumem.Scenario|fun(run: gpumem.Run) A file's path, or what one returns.
---@param options? gpumem.scenario.Options
---@return gpumem.scenario.Result? result
---@return string? message
---@return gpumem.Kind? kind
function scenario.run(source, options)
  options = options or {}
  check_options(options)
  local seed, settings, wanted = options.seed or 0, options.params or {}, options.device or "sim"

  math.randomseed(seed)
  local loaded, message, kind = definition.load(source)
  if not loaded then
    return nil, message, kind
  elseif loaded.isolate then
    return nil, "Unsupported: this version cannot isolate a scenario in a worker", "Unsupported"
  end
  local params, device
  params, message, kind = definition.params(loaded.params or {}, settings)
  if params then
    device, message, kind = open_device(wanted, seed)
  end
  if not device then
    return nil, message, kind
  end

  local owned <close> = device
  local fields = { device = owned, seed = seed, params = params }
  local problems, phase = run_once(loaded.run, fields, options.log or function() end)
  local result = { passed = #problems == 0, runs = 1, failures = {} }
  if not result.passed then
    result.failures[1] = {
      seed = seed,
      message = table.concat(problems, "\n"),
      phase = phase,
      command = type(source) == "string" and command_for(source, wanted, seed, settings) or nil,
    }
  end
  return result
end

return scenario
