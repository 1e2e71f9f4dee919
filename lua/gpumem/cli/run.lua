-- gpumem run

local builtins = require "gpumem.scenario.builtins"
local in_view = require "gpumem.cli.run.in_view"
local report = require "gpumem.cli.report"
local sweep = require "gpumem.scenario.sweep"
local text = require "gpumem.cli.run.text"
local words = require "gpumem.internal.words"

-- Enough for all the blocks that a report holds. More would only cost host memory.
local RECORDS_FOR_A_REPORT = 2000000

---@param command table
local function configure(command)
  command:argument("scenario", "A Lua file, or the name of a built-in scenario."):args("?")
  command:flag("--list", "List the built-in scenarios and their parameters.")
  in_view.add_options(command, "driver call")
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
  local options = in_view.options_of(args)
  options.device, options.params = args.device, {}
  options.records = args.report and RECORDS_FOR_A_REPORT or 0
  options.log = not args.fail_each and (args.seeds or 1) == 1 and show_line or nil
  for _, setting in ipairs(args.set) do
    local key, value = setting:match("^([^=]+)=(.*)$")
    if not key then
      return nil, ("--set needs KEY=VALUE, not '%s'"):format(setting)
    end
    options.params[key] = value
  end
  return options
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
  local result, why, kind = in_view.sweep(args, not options.log, function(hooks)
    return sweep.of_scenario(args.scenario, options, hooks)
  end)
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
