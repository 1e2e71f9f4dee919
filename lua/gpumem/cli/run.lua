-- gpumem run

local builtins = require "gpumem.scenario.builtins"
local convert = require "gpumem.cli.convert"
local progress_line = require "gpumem.cli.progress"
local report = require "gpumem.cli.report"
local scope = require "gpumem.internal.scope"
local sweep = require "gpumem.scenario.sweep"
local text = require "gpumem.cli.run.text"
local words = require "gpumem.internal.words"

-- Enough for all the blocks that a report holds. More would only cost host memory.
local RECORDS_FOR_A_REPORT = 2000000

---@param command table
local function configure(command)
  command:argument("scenario", "A Lua file, or the name of a built-in scenario."):args("?")
  command:flag("--list", "List the built-in scenarios and their parameters.")
  command:option("--seed", "Seeds the simulator and math.random. (default: 0)"):argname("<n>")
    :convert(convert.integer("--seed"))
  command:option("--seeds", "Run this many seeds, from 0."):argname("<count>")
    :convert(convert.integer("--seeds", 1))
  command:option("--gpus", "How many cards the simulator has. (default: 1)"):argname("<n>")
    :convert(convert.integer("--gpus", 1))
  command:flag("--fail-each", "Run again and again, each time failing one driver call.")
  command:option("--fail", "Fail the Nth use of one driver call."):argname("<call:n>")
  command:option("--timeout", "Fail a run that takes longer."):argname("<seconds>")
    :convert(convert.timeout)
  command:option("--set", "Set one of the scenario's parameters."):argname("<key=value>"):count("*")
  report.add(command)
end

---@param line string
local function show_line(line)
  print(words.printable_lines(line))
end

---@param args table
---@return gpumem.scenario.Options? options
---@return string? message
local function options_of(args)
  local options = {
    device = args.device,
    gpus = args.gpus,
    seed = args.seed,
    seeds = args.seeds,
    fail_each = args.fail_each,
    fail = args.fail,
    timeout = args.timeout,
    records = args.report and RECORDS_FOR_A_REPORT or 0,
    params = {},
    log = not args.fail_each and (args.seeds or 1) == 1 and show_line or nil,
  }
  for _, setting in ipairs(args.set) do
    local key, value = setting:match("^([^=]+)=(.*)$")
    if not key then
      return nil, ("--set needs KEY=VALUE, not '%s'"):format(setting)
    end
    options.params[key] = value
  end
  return options
end

---Sweeps while showing progress. A Ctrl-C does not lose the failures found until then.
---@param args table
---@param options gpumem.scenario.Options
---@return gpumem.scenario.Result? result
---@return string? message
---@return gpumem.Kind? kind
local function sweep_in_view(args, options)
  local hooks, latest = {}, nil
  local _ <close> = scope.on_exit(function(interruption)
    if interruption and latest and not latest.passed then
      io.stderr:write(words.printable_lines(text.show(latest, args)), "\n")
    end
  end)
  local update, _ <close> = progress_line("Running " .. args.scenario)
  function hooks.progress(share, so_far)
    latest = so_far
    if update and not options.log then
      update(share, 1, not so_far.passed and #so_far.failures .. " failed" or nil)
    end
  end
  return sweep(args.scenario, options, hooks)
end

---@param args table
---@return table? result
---@return boolean|string? passed_or_message
---@return gpumem.Kind? kind
local function run(args)
  if args.list and args.scenario then
    return nil, "give a scenario or --list, not both"
  elseif args.list then
    return { scenarios = builtins.list() }, true
  elseif not args.scenario then
    return nil, ("missing argument 'scenario': a Lua file, or one of %s; see 'gpumem run --list'")
      :format(table.concat(builtins.names(), ", "))
  end
  local options, message = options_of(args)
  message = message or report.check(args.report, args.scenario)
  if not options or message then
    return nil, message
  end
  local result, why, kind = sweep_in_view(args, options)
  if not result then
    return nil, why, kind
  end
  return result, report.write(args.report, result) and result.passed
end

---@type gpumem.cli.Command
return {
  name = "run",
  summary = "Run a stress scenario. It fails on an error, a leak or an unexpected finding.",
  configure = configure,
  run = run,
  show = function(result, args)
    return args.list and text.list(result.scenarios) or text.show(result, args)
  end,
}
