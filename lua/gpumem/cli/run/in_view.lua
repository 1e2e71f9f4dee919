-- What run and exec share: the options that choose runs, and a sweep with its progress in view.

local convert = require "gpumem.cli.convert"
local progress_line = require "gpumem.cli.progress"
local scope = require "gpumem.internal.scope"
local text = require "gpumem.cli.run.text"
local words = require "gpumem.internal.words"

local in_view = {}

---@param command table
---@param failed string What --fail-each fails.
function in_view.add_options(command, failed)
  command:option("--seed", "The seed of the one run. (default: 0)"):argname("<n>")
    :convert(convert.integer("--seed"))
  command:option("--seeds", "Run this many seeds, from 0."):argname("<count>")
    :convert(convert.integer("--seeds", 1))
  command:option("--gpus", "How many cards the simulator has. (default: 1)"):argname("<n>")
    :convert(convert.integer("--gpus", 1))
  command:flag("--fail-each", ("Run again and again, each time failing one %s."):format(failed))
  command:option("--fail", "Fail the Nth use of one driver call."):argname("<call:n>")
  command:option("--timeout", "Fail a run that takes longer."):argname("<seconds>")
    :convert(convert.timeout)
end

---@param args table
---@return table options
function in_view.options_of(args)
  return {
    gpus = args.gpus, seed = args.seed, seeds = args.seeds, fail_each = args.fail_each,
    fail = args.fail, timeout = args.timeout,
  }
end

---A Ctrl-C does not lose the failures found until then.
---@param args table
---@param shows_progress any
---@param sweep fun(hooks: gpumem.scenario.Hooks): gpumem.scenario.Result?, string?, gpumem.Kind?
---@return gpumem.scenario.Result? result
---@return string? message
---@return gpumem.Kind? kind
function in_view.sweep(args, shows_progress, sweep)
  local hooks, latest = {}, nil
  local _ <close> = scope.on_exit(function(interruption)
    if interruption and latest and not latest.passed then
      io.stderr:write(words.printable_lines(text.show(latest, args)), "\n")
    end
  end)
  local update, _ <close> = progress_line("Running " .. args.scenario)
  function hooks.progress(share, so_far)
    latest = so_far
    if update and shows_progress then
      update(share, 1, not so_far.passed and #so_far.failures .. " failed" or nil)
    end
  end
  return sweep(hooks)
end

return in_view
