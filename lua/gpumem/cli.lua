-- The command line: picks a command, and turns its result into output and an exit status. Only
-- bin/gpumem uses this module; it is no part of the API.

local argparse = require "argparse"
local gpumem = require "gpumem"
local scope = require "gpumem.internal.scope"
local words = require "gpumem.internal.words"

local internal = gpumem._internal

---@class gpumem.cli.Command
---@field name string
---@field summary string
---@field prefers_gpu? boolean It runs on gpumem.device()'s choice by default, and not on sim.
---@field has_one_device? boolean It takes no --device.
---@field configure fun(command: table) Adds its arguments to an argparse command.
---@field run fun(args: table): table?, (boolean|string)?, gpumem.Kind? The result and whether it
---passed; or nil, what was wrong, and its kind unless it was the usage.
---@field show fun(result: table, args: table): string

local PASSED, FAILED, BAD_INPUT, INTERRUPTED = 0, 1, 2, 130

-- Any other failure is the device's or the machine's.
local KINDS_OF_BAD_INPUT = {
  InvalidArgument = true, Corrupt = true, Unsupported = true, Io = true, Script = true,
}

local HELP_WIDTH = 100

---@type gpumem.cli.Command[]
local commands = {
  (require "gpumem.cli.run"),
  (require "gpumem.cli.exec"),
  (require "gpumem.cli.replay"),
  (require "gpumem.cli.prune"),
  (require "gpumem.cli.doctor"),
}

---@return table parser
local function build_parser()
  local parser = argparse("gpumem",
    "GPU memory for Lua: stress scenarios and CUDA programs, replay traces and prune models.")
  parser:command_target("command"):help_max_width(HELP_WIDTH)
  parser:flag("--version", "Show the version and exit."):action(function()
    print("gpumem " .. gpumem.version)
    os.exit(PASSED)
  end)
  for _, command in ipairs(commands) do
    local subparser = parser:command(command.name, command.summary)
    command.configure(subparser)
    local default = command.prefers_gpu and "GPUMEM_DEVICE, or the first GPU, or cpu" or "sim"
    if not command.has_one_device then
      subparser:option("--device", ("cuda, cuda:N, cpu or sim. (default: %s)"):format(default))
        :argname("<name>")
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
    if word == "--json" or word == "--" then
      return word == "--json"
    end
  end
  return false
end

---argparse takes a negative number for an option, unless "=" joins it to its own.
---@param argv string[]
---@return string[]
local function join_negative_values(argv)
  local joined, is_ours = {}, true
  for _, word in ipairs(argv) do
    is_ours = is_ours and word ~= "--"
    local is_value =
      is_ours and word:find("^%-%.?%d") and (joined[#joined] or ""):find("^%-%-[%a-]+$")
    table.insert(joined, is_value and table.remove(joined) .. "=" .. word or word)
  end
  return joined
end

---Writes the command's one result. Under --json, whatever else is printed goes to standard error.
---@param json boolean
---@return fun(text: string): boolean?, string?
local function open_output(json)
  local output = json and internal.divert_stdout() or io.stdout
  return function(text)
    local written, why = output:write((text:gsub("\n?$", "\n", 1)))
    if not written then
      return nil, why
    end
    return output:flush()
  end
end

---JSON itself escapes only the first 32 characters, and a terminal obeys more.
---@param value table
---@return string
local function as_json(value)
  return words.replace_controls(internal.json.encode(value), function(character)
    return ("\\u%04x"):format(utf8.codepoint(character))
  end)
end

---@param args table
---@param write fun(text: string): boolean?, string?
---@return integer status
---@return string? complaint Why there is no result.
local function perform(args, write)
  local command = assert(command_named(args.command))
  args.device = args.device or not command.prefers_gpu and "sim" or nil
  local result, passed, kind = command.run(args)
  if not result then
    return (not kind or KINDS_OF_BAD_INPUT[kind]) and BAD_INPUT or FAILED, tostring(passed)
  end
  local written, why =
    write(args.json and as_json(result) or words.printable_lines(command.show(result, args)))
  if not written then
    io.stderr:write("gpumem: cannot write the result: ", tostring(why), "\n")
  end
  return passed and written and PASSED or FAILED
end

---@param args table
---@param write fun(text: string): boolean?, string?
---@return integer status
---@return string? complaint
local function perform_guarded(args, write)
  local returned, outcome, complaint = xpcall(perform, debug.traceback, args, write)
  if returned then
    return outcome, complaint
  elseif scope.is_interruption(outcome) then
    return INTERRUPTED, "interrupted"
  end
  return FAILED, tostring(outcome)
end

---@param argv string[]
---@param objection string
---@return string
local function usage_complaint(argv, objection)
  local topic = command_named(argv[1]) and argv[1] .. " " or ""
  return ("%s%s 'gpumem %s--help'"):format(objection,
    objection:find("%?$") and " See" or "; see", topic)
end

local cli = {}

---@param argv string[]
---@return integer status
function cli.main(argv)
  local parsed, args = build_parser():pparse(join_negative_values(argv))
  local json = parsed and args.json or not parsed and wants_json(argv)
  local write = open_output(json)
  local status, complaint
  if parsed then
    status, complaint = perform_guarded(args, write)
  else
    status, complaint = BAD_INPUT, usage_complaint(argv, args)
  end
  if complaint then
    io.stderr:write("gpumem: ", words.printable_lines(complaint), "\n")
    if json then
      write(as_json { error = complaint })
    end
  end
  return status
end

return cli
