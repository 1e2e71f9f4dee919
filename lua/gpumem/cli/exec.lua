-- gpumem exec

local in_view = require "gpumem.cli.run.in_view"
local internal = require("gpumem")._internal
local report = require "gpumem.cli.report"
local sweep = require "gpumem.exec.sweep"
local text = require "gpumem.cli.run.text"

---@param word string
---@return string? size, string? message
local function check_size(word)
  local bytes, why = internal.parse_size(word)
  return bytes and word, why and "--memory: " .. why
end

---@param command table
local function configure(command)
  command:argument("program", "The program and its arguments, after --."):args("+")
  in_view.add_options(command, "allocation")
  command:option("--memory", "Each card's size. (default: 80GiB)"):argname("<size>")
    :convert(check_size)
  command:flag("--allow-leaks", "Pass a program that does not free all its memory.")
  command:option("--log", "Write its allocations to a .csv or .jsonl file."):argname("<file>")
  report.add(command)
end

---@param args table
---@return table? result
---@return boolean|string? passed_or_message
---@return gpumem.Kind? kind
local function run(args)
  args.scenario, args.device = args.program[1], "sim"
  local options = in_view.options_of(args)
  options.memory, options.allow_leaks = args.memory, args.allow_leaks
  options.log, options.report = args.log, args.report
  local result, why, kind = in_view.sweep(args, (args.seeds or 1) > 1 or args.fail_each,
    function(hooks) return sweep(args.program, options, hooks) end)
  if not result then
    return nil, why, kind
  end
  return result, report.write(args.report, result) and result.passed
end

---@type gpumem.cli.Command
return {
  name = "exec",
  summary = "Run a CUDA program on the simulator. It fails on a finding, a leak or a crash.",
  has_one_device = true,
  configure = configure,
  run = run,
  show = text.show,
}
