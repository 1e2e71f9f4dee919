-- The command line: picks a command, and turns its result into output and an exit status.

local argparse = require "argparse"
local gpumem = require "gpumem"
local scope = require "gpumem.internal.scope"

local internal = gpumem._internal

---@class gpumem.cli.Command
---@field name string
---@field summary string
---@field prefers_gpu? boolean It runs on gpumem.device()'s choice by default, and not on sim.
---@field configure fun(command: table) Adds its arguments to an argparse command.
---@field run fun(args: table): table?, (boolean|string)?, boolean? The result and whether it
---passed. Or nil, what was wrong, and true if that was not the usage or the input.
---@field show fun(result: table, args: table): string

local PASSED, FAILED, BAD_INPUT, INTERRUPTED = 0, 1, 2, 130

---@type gpumem.cli.Command[]
local commands = {
  (require "gpumem.cli.run"),
  (require "gpumem.cli.replay"),
  (require "gpumem.cli.prune"),
  (require "gpumem.cli.doctor"),
}

---@return table parser
local function build_parser()
  local parser = argparse("gpumem",
    "GPU memory for Lua: run stress scenarios, replay traces and prune models.")
  parser:command_target("command")
  parser:flag("--version", "Show the version and exit."):action(function()
    print("gpumem " .. gpumem.version)
    os.exit(PASSED)
  end)
  for _, command in ipairs(commands) do
    local subparser = parser:command(command.name, command.summary)
    command.configure(subparser)
    if command.prefers_gpu then
      subparser:option("--device", "cuda, cuda:N, cpu or sim. Default: the first GPU, or else cpu.")
    else
      subparser:option("--device", "cuda, cuda:N, cpu or sim.", "sim")
    end
    subparser:flag("--json", "Print one JSON object and nothing else on standard output.")
  end
  return parser
end

---@param name string?
---@return gpumem.cli.Command?
local function command_named(name)
  for _, command in ipairs(commands) do
    if command.name == name then
      return command
    end
  end
end

---@param argv string[]
---@return boolean
local function wants_json(argv)
  for _, word in ipairs(argv) do
    if word == "--json" then
      return true
    end
  end
  return false
end

---Writes the command's one result. Under --json, whatever else is printed goes to standard error.
---@param json boolean
---@return fun(text: string): boolean?, string?
local function open_output(json)
  local descriptor = json and internal.divert_stdout()
  return function(text)
    text = text:gsub("\n?$", "\n", 1)
    if descriptor then
      return internal.write_descriptor(descriptor, text)
    end
    io.stdout:write(text)
    return io.stdout:flush()
  end
end

---@param argv string[]
---@return integer status
local function dispatch(argv)
  local parser = build_parser()
  local parsed, args = parser:pparse(argv)
  local json = parsed and args.json or not parsed and wants_json(argv)
  local write = open_output(json)

  ---@param message string
  ---@return integer
  local function refuse(message)
    io.stderr:write("gpumem: ", message, "\n")
    if json then
      write(internal.json.encode { error = message })
    end
    return BAD_INPUT
  end

  if not parsed then
    local topic = command_named(argv[1]) and argv[1] .. " " or ""
    return refuse(("%s; see 'gpumem %s--help'"):format(args, topic))
  end
  local command = assert(command_named(args.command))
  local result, passed, input_was_good = command.run(args)
  if not result then
    local status = refuse(tostring(passed))
    return input_was_good and FAILED or status
  end
  local written, why = write(json and internal.json.encode(result) or command.show(result, args))
  if not written then
    io.stderr:write("gpumem: cannot write the result: ", tostring(why), "\n")
  end
  return passed and written and PASSED or FAILED
end

local cli = {}

---@param argv string[]
---@return integer status
function cli.main(argv)
  local returned, outcome = xpcall(dispatch, debug.traceback, argv)
  if returned then
    return outcome
  end
  local interrupted = scope.is_interruption(outcome)
  io.stderr:write("gpumem: ", interrupted and "interrupted" or tostring(outcome), "\n")
  return interrupted and INTERRUPTED or FAILED
end

return cli
