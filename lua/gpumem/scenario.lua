-- Runs stress scenarios. docs/scenarios.md is the manual.

local builtins = require "gpumem.scenario.builtins"
local exec_options = require "gpumem.exec.options"
local misuse = require "gpumem.internal.misuse"
local sweep = require "gpumem.scenario.sweep"

---@class gpumem.scenario.Options
---@field device? string|gpumem.Device Default "sim": a fresh simulator with each run's seed.
---@field gpus? integer How many cards that simulator has. Default 1.
---@field seed? integer Default 0.
---@field seeds? integer Run this many seeds, from 0.
---@field params? table<string, any> Strings are converted to the type of the default.
---@field fail_each? boolean Run again and again, each time failing one driver call.
---@field fail? string Fail this one, such as "cuMemMap:3".
---@field timeout? number Seconds for each run that is made in a worker.
---@field records? integer How many of a run's first records to keep for a report. Default 50000.
---@field log? fun(line: string) Gets phases and run:log lines. By default they are dropped.

---@class gpumem.scenario.Failure
---@field seed integer
---@field message string
---@field phase? string
---@field fail? string The driver call that was made to fail.
---@field command? string Repeats the failure; only for a built-in, a file or a program.
---@field findings? { kind: string, message: string }[] Only for a program.
---@field leaks? gpumem.exec.Leak[] Likewise.

---@class gpumem.scenario.FailEach
---@field injected integer
---@field unreached integer Runs that took another path and never came to their call.
---@field skipped gpumem.scenario.Skipped[]
---@field other_errors gpumem.scenario.Failure[] Errors that do not come from the failed call.

---@class gpumem.scenario.Result
---@field passed boolean
---@field runs integer
---@field failures gpumem.scenario.Failure[]
---@field fail_each? gpumem.scenario.FailEach
---@field report? string Only from `gpumem run --report`.

local OPTION_TYPES = {
  device = "string or device",
  gpus = "integer",
  seed = "integer",
  seeds = "integer",
  params = "table",
  fail_each = "boolean",
  fail = "string",
  timeout = "number",
  records = "integer",
  log = "function",
}

local scenario = {}

---@return { name: string, summary: string, params: table<string, any> }[]
function scenario.list(...)
  misuse.no_more(0, ...)
  return builtins.list()
end

---Runs a scenario. A failed run is still a result; nil means that it could not be started.
---@param source string|gpumem.Scenario|fun(run: gpumem.Run) A built-in's name, a file's path, or
---what such a file returns.
---@param options? gpumem.scenario.Options
---@return gpumem.scenario.Result? result
---@return string? message
---@return gpumem.Kind? kind
function scenario.run(source, options, ...)
  misuse.no_more(2, ...)
  options = options or {}
  misuse.raise(misuse.of_options(options, OPTION_TYPES))
  return sweep.of_scenario(source, options)
end

---Runs a CUDA program on the simulator. As for `run`, nil means that it could not be started.
---@param program string[] Its path or name, and its arguments.
---@param options? gpumem.exec.Options
---@return gpumem.scenario.Result? result
---@return string? message
---@return gpumem.Kind? kind
function scenario.exec(program, options, ...)
  misuse.no_more(2, ...)
  options = options or {}
  misuse.raise(exec_options.misuse(program, options, exec_options.ALL))
  local result, message, kind = require "gpumem.exec.sweep"(program, options)
  if result and options.report then
    local written
    written, message, kind = require("gpumem.report").write(options.report, result)
    result.report, result = options.report, written and result
  end
  return result, message, kind
end

return scenario
