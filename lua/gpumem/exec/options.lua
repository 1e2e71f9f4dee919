-- Checks what a caller says to run, and how.

local faults = require "gpumem.scenario.faults"
local gpumem = require "gpumem"
local misuse = require "gpumem.internal.misuse"
local values = require "gpumem.internal.values"

---@class gpumem.exec.Options
---@field seed? integer Default 0.
---@field seeds? integer Run this many seeds, from 0.
---@field fail_each? boolean Run again and again, each time failing one allocation.
---@field fail? string Fail this call, such as "cudaMalloc:3".
---@field memory? integer|string Each card's size.
---@field gpus? integer
---@field allow_leaks? boolean
---@field log? string A file for the allocations: JSON Lines if it ends in ".jsonl", and else CSV.
---@field report? string
---@field timeout? number Seconds for each run.
---@field inject? table[] Each is as sim:inject takes it.
---@field env? table<string, string> Added to the environment.
---@field cwd? string

local options = {}

---Those that hold for a step of a scenario too.
options.OF_A_STEP = {
  memory = "number or string", allow_leaks = "boolean", timeout = "number", inject = "table",
  env = "table", cwd = "string",
}

options.ALL = {
  seed = "integer", seeds = "integer", fail_each = "boolean", fail = "string", gpus = "integer",
  log = "string", report = "string",
}
for name, wanted in pairs(options.OF_A_STEP) do
  options.ALL[name] = wanted
end

---@param text any
---@return boolean
local function is_word(text)
  return type(text) == "string" and not text:find("\0", 1, true)
end

---@param program any
---@param given any
---@param types table<string, string>
---@return string? why What is misused, which the caller raises.
function options.misuse(program, given, types)
  local why = misuse.of_value(program, "table", "the program") or misuse.of_options(given, types)
  if why then
    return why
  end
  for position in ipairs(values.sorted_keys(program)) do
    if not is_word(program[position]) then
      return "the program must be a list of strings without NULs, such as { \"./app\", \"10\" }"
    end
  end
  for name, value in pairs(given.env or {}) do
    if not is_word(name) or not name:find("^[^=]+$") or not is_word(value) then
      return "option 'env' must map names to strings"
    end
  end
  if not is_word(given.cwd or "") then
    return "option 'cwd' has a NUL"
  end
  return not program[1] and "the program's list is empty" or nil
end

---@param injection any
---@return any
local function with_driver_name(injection)
  if type(injection) ~= "table" then
    return injection
  end
  local copy = {}
  for key, value in pairs(injection) do
    copy[key] = key == "call" and faults.in_driver(value) or value
  end
  return copy
end

---Tries the card and the injections on a simulator, which has the words for what is wrong.
---@param given gpumem.exec.Options
---@return true? ok, string? message, gpumem.Kind? kind
function options.try(given)
  local sim <close>, message, kind = gpumem.simulator { memory = given.memory, gpus = given.gpus }
  if not sim then
    return nil, message, kind
  end
  for position in ipairs(values.sorted_keys(given.inject or {})) do
    local is_right, why = pcall(sim.inject, sim, with_driver_name(given.inject[position]))
    if not is_right then
      error("option 'inject': " .. tostring(why), 0)
    end
  end
  local fault = given.fail and faults.parse(given.fail)
  if fault and not pcall(sim.inject, sim, faults.injection(fault)) then
    return values.fail("InvalidArgument", "'%s' cannot be made to fail; try cudaMalloc, "
      .. "cudaMallocHost, cudaMallocManaged, cudaMallocAsync, cuMemCreate, cuLaunchKernel, "
      .. "cuMemcpyAsync for any copy, or cuMemsetD8Async for any fill", fault.call)
  end
  return true
end

return options
