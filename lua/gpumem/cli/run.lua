-- gpumem run

local scenario = require "gpumem.scenario"

---@param command table
local function configure(command)
  command:argument("scenario", "A Lua file that returns function(run) or { run, params }.")
  command:option("--seed", "Seeds the simulator and math.random.", "0")
  command:option("--set", "Set one of the scenario's parameters."):argname("KEY=VALUE"):count("*")
end

---@param args table
---@return gpumem.scenario.Result? result
---@return boolean|string passed_or_message
local function run(args)
  local seed = math.tointeger(tonumber(args.seed))
  if not seed then
    return nil, ("--seed needs a whole number, not '%s'"):format(args.seed)
  end
  local params = {}
  for _, setting in ipairs(args.set) do
    local key, value = setting:match("^([^=]+)=(.*)$")
    if not key then
      return nil, ("--set needs KEY=VALUE, not '%s'"):format(setting)
    end
    params[key] = value
  end
  local options = { device = args.device, seed = seed, params = params, log = print }
  local result, message = scenario.run(args.scenario, options)
  if not result then
    return nil, tostring(message)
  end
  return result, result.passed
end

---@param result gpumem.scenario.Result
---@param args table
---@return string
local function show(result, args)
  if result.passed then
    return ("PASSED %s on %s, seed %s"):format(args.scenario, args.device, args.seed)
  end
  local lines = {}
  for _, failure in ipairs(result.failures) do
    local phase = failure.phase and (", phase '%s'"):format(failure.phase) or ""
    table.insert(lines, ("FAILED %s on %s, seed %d%s"):format(
      args.scenario, args.device, failure.seed, phase))
    table.insert(lines, "  " .. failure.message:gsub("\n", "\n  "))
    table.insert(lines, "To repeat it: " .. failure.command)
  end
  return table.concat(lines, "\n")
end

---@type gpumem.cli.Command
return {
  name = "run",
  summary = "Run a stress scenario. It fails on an error, a leak or an unexpected finding.",
  configure = configure,
  run = run,
  show = show,
}
