-- gpumem prune

local find_companions = require "gpumem.cli.prune.companions"
local golden = require "gpumem.golden"
local gpumem = require "gpumem"
local make_plan = require "gpumem.cli.prune.plan"
local open_model = require "gpumem.cli.prune.model"
local open_output = require "gpumem.cli.prune.output"
local progress_line = require "gpumem.cli.progress"
local prune = require "gpumem.prune"
local rewrite = require "gpumem.cli.prune.rewrite"
local safetensors = require "gpumem.safetensors"
local values = require "gpumem.internal.values"
local words = require "gpumem.internal.words"

local check, stop = values.check, values.stop

-- The line is wiped with a carriage return, so it must not wrap.
local LONGEST_NAME_IN_PROGRESS = 60

local MOST_NAMES_IN_A_NOTE = 20

local MAGNITUDE_HARMS = "magnitude pruning at 50% usually ruins a language model (SmolLM2's "
  .. "perplexity went from 21.5 to 346); wanda and sparse_gpt lose much less. Measure the pruned "
  .. "model before you use it"
local ERROR_OF_WEIGHTS = "the relative error is that of the weights; this method accepts a larger "
  .. "one than magnitude does, to change the layer's outputs less"
local SAME_SIZE = "zeros do not shrink the file; they pay off once it is compressed, or in sparse "
  .. "kernels"

---@class gpumem.cli.PruneResult
---@field passed boolean
---@field output string
---@field device string
---@field method string
---@field tensors gpumem.cli.PrunedTensor[]
---@field skipped gpumem.cli.Skipped[]
---@field pruned integer
---@field total integer
---@field sparsity number
---@field assertions gpumem.AssertionResult[]
---@field notes string[]

---@param command table
local function configure(command)
  command:argument("input", "A safetensors file, a model's folder, or the index of its shards.")
  command:argument("output", "A file for a file, and otherwise a new or empty folder.")
  command:option("--config", "A config in JSON or YAML. The flags override it."):argname("<file>")
  command:option("--method", "magnitude, wanda or sparse_gpt. (default: magnitude)")
  command:option("--sparsity", "The share of weights to prune, such as 0.3 or 30%. (default: 0.5)")
  command:option("--pattern", "unstructured, N:M such as 2:4, a block's size such as 4x4, row or "
    .. "column. (default: unstructured)")
  command:option("--calibration", "For wanda and sparse_gpt: safetensors with NAME.activations, "
    .. "NAME.gram or NAME.gram_diagonal for each weight."):argname("<file>")
  command:option("--include", "Prune only tensors whose names hold this; * and ? are wildcards, "
    .. "^ and $ anchors."):argname("<glob>"):count("*")
  command:option("--exclude", "Leave such tensors alone."):argname("<glob>"):count("*")
  command:option("--layout", "How matrices are stored: out-in or in-out. (default: by their "
    .. "shapes and config.json)")
  command:flag("--assert", "Exit with 1 if a latency or memory assertion is violated.")
end

---@param text string
---@return number
local function parse_sparsity(text)
  local digits, percent = text:match("^(.-)(%%?)$")
  local number = tonumber(digits)
  local sparsity = number and number / (percent == "" and 1 or 100)
  if not sparsity or sparsity < 0 or sparsity > 1 then
    stop("InvalidArgument", "--sparsity (target_sparsity) must be from 0 to 1, or a percentage "
      .. "such as 50%%, not '%s'", text)
  end
  return sparsity --[[@as number]]
end

---@param args table
---@return gpumem.Config config
---@return string[] notes
local function settle_config(args)
  local fields = args.config and check(prune.load_config(args.config)) or prune.config()
  fields.method, fields.pattern = args.method or fields.method, args.pattern or fields.pattern
  if args.sparsity then
    fields.target_sparsity = parse_sparsity(args.sparsity)
    if type(fields.schedule) == "table" and fields.schedule.final_sparsity then
      fields.schedule.final_sparsity = fields.target_sparsity
    end
  end
  local config = prune.config(fields)
  local schedule, notes = config.schedule, config:notes()
  local is_nm = type(config.pattern) == "table" and config.pattern.type == "nm"
  if is_nm and type(schedule) == "table" then
    -- A pruner cannot follow a schedule with N:M, but the command prunes at once in any case.
    check(schedule:validate())
    config.schedule = prune.schedule.one_shot()
  end
  check(config:validate())
  local n, m = config.pattern.n, config.pattern.m
  if args.sparsity and n and math.abs(config.target_sparsity - (1 - n / m)) > 0.005 then
    stop("InvalidArgument", "--sparsity %s does not go with the pattern %d:%d, which prunes %.3g",
      args.sparsity, n, m, 1 - n / m)
  elseif config:requires_calibration() and not args.calibration then
    stop("InvalidArgument", "the method %s needs --calibration FILE", config.method)
  end
  if schedule.type ~= "one_shot" then
    notes[#notes + 1] = ("nothing trains between steps here, so %s was applied at once"):format(
      n and ("the pattern %d:%d"):format(n, m) or "the schedule's final sparsity")
  end
  if args.calibration and not config:requires_calibration() then
    notes[#notes + 1] = "the method magnitude does not use --calibration"
  end
  return config, notes
end

---@param notes string[]
---@param subject string
---@param names string[]
local function note_names(notes, subject, names)
  if #names > 0 then
    local more = #names - MOST_NAMES_IN_A_NOTE
    table.insert(notes, ("%s: %s%s"):format(subject,
      table.concat(names, ", ", 1, math.min(#names, MOST_NAMES_IN_A_NOTE)),
      more > 0 and (" and %d more"):format(more) or ""))
  end
end

---Those that cannot be read are refused now, and not after the pruning.
---@param model gpumem.cli.Model
---@param output gpumem.cli.Output
---@param notes string[]
---@return gpumem.cli.Companions
local function choose_companions(model, output, notes)
  local companions = find_companions(model, output.path)
  for _, name in ipairs(companions.files) do
    local _ <close>, why = io.open(model:path_of(name))
    if why then
      stop("Io", "cannot read %s", why)
    end
  end
  note_names(notes, "these were not copied, being other copies of the weights or no files",
    companions.left_out)
  note_names(notes, "these were copied as they are, so any weights in them are dense",
    companions.dense)
  return companions
end

---@param model gpumem.cli.Model
---@param output gpumem.cli.Output
---@param companions gpumem.cli.Companions
local function copy_companions(model, output, companions)
  for _, name in ipairs(companions.files) do
    check(output:add(name):append_file(model:path_of(name)))
  end
  for _, name in ipairs(companions.folders) do
    output:add_folder(name)
  end
end

---@param result table All but the totals and the verdict.
---@param measurements table<string, number>
---@param enforced boolean
---@return gpumem.cli.PruneResult
local function conclude(result, measurements, enforced)
  local within_budgets
  within_budgets, result.assertions = golden.evaluate(golden.performance_assertions(), measurements)
  result.passed, result.pruned, result.total = within_budgets or not enforced, 0, 0
  local zeros = 0
  for _, tensor in ipairs(result.tensors) do
    result.pruned, result.total = result.pruned + tensor.pruned, result.total + tensor.total
    zeros = zeros + tensor.zeros
  end
  result.sparsity = result.pruned / result.total
  if zeros / result.total >= result.sparsity + 0.01 then
    table.insert(result.notes, ("with the zeros that they already had, the pruned tensors are "
      .. "%.2f%% zero"):format(100 * zeros / result.total))
  end
  table.insert(result.notes, result.method == "magnitude" and MAGNITUDE_HARMS or ERROR_OF_WEIGHTS)
  table.insert(result.notes, SAME_SIZE)
  return result
end

---@param args table
---@return gpumem.cli.PruneResult
local function prune_model(args)
  if args.layout and args.layout ~= "out-in" and args.layout ~= "in-out" then
    stop("InvalidArgument", "--layout must be out-in or in-out, not '%s'", args.layout)
  end
  local config, notes = settle_config(args)
  local model = open_model(args.input)
  local output <close> = open_output(args.output, model,
    { args.input, args.config or args.input, args.calibration })
  local calibration <close> = config:requires_calibration()
    and check(safetensors.open(args.calibration)) or nil
  local plan = make_plan(model, {
    config = config, include = args.include, exclude = args.exclude, layout = args.layout,
    calibration = calibration,
  })
  local device <close> = check(gpumem.device(args.device))
  local exec <close> = check(gpumem.executor(device))
  table.move(plan.notes, 1, #plan.notes, #notes + 1, notes)
  note_names(notes, "the index names tensors that no shard holds, which were taken to be tied",
    model.absent)
  local companions = output.is_folder and choose_companions(model, output, notes)
  local progress, _ <close> = progress_line("Pruning")
  local tensors, measurements = rewrite({
    exec = exec, config = config, tasks = plan.tasks, calibration = calibration,
    progress = progress and function(done, total, name)
      progress(done, total, words.printable(name, LONGEST_NAME_IN_PROGRESS))
    end,
  }, model, output)
  if model.index then
    check(output:add(model.index):append_file(model:path_of(model.index)))
  end
  if companions then
    copy_companions(model, output, companions)
  end
  output:publish(model.index or model.shards[1].name)
  return conclude({
    output = args.output, device = check(device:info()).backend, method = config.method,
    tensors = tensors, skipped = plan.skipped, notes = notes,
  }, measurements, args.assert or false)
end

---@param args table
---@return gpumem.cli.PruneResult? result
---@return boolean|string passed_or_message
---@return gpumem.Kind? kind
local function run(args)
  local result, message, kind = values.attempt(prune_model, args)
  if not result then
    return nil, words.printable(tostring(message)), kind
  end
  return result, result.passed
end

---@type gpumem.cli.Command
return {
  name = "prune",
  summary = "Prune a safetensors file or a sharded model, one tensor at a time.",
  prefers_gpu = true,
  configure = configure,
  run = run,
  show = require "gpumem.cli.prune.text",
}
