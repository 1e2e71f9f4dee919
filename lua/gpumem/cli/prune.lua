-- gpumem prune

local golden = require "gpumem.golden"
local gpumem = require "gpumem"
local make_plan = require "gpumem.cli.prune.plan"
local new_model = require "gpumem.cli.prune.model"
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

local SAME_SIZE = "zeros do not shrink the file; they pay off once it is compressed, or in sparse "
  .. "kernels"

---@class gpumem.cli.PruneResult
---@field passed boolean
---@field output string
---@field device string
---@field method string
---@field tensors gpumem.cli.PrunedTensor[]
---@field skipped { name: string, reason: string }[]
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
  command:option("--layout", "How matrices are stored. (default: by config.json, or else out-in)")
    :choices { "out-in", "in-out" }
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
---@return gpumem.Config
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
  check(config:validate())
  local n, m = config.pattern.n, config.pattern.m
  if args.sparsity and n and math.abs(config.target_sparsity - (1 - n / m)) > 0.005 then
    stop("InvalidArgument", "--sparsity %s does not go with the pattern %d:%d, which prunes %.3g",
      args.sparsity, n, m, 1 - n / m)
  elseif config:requires_calibration() and not args.calibration then
    stop("InvalidArgument", "the method %s needs --calibration FILE", config.method)
  end
  return config
end

---@param config gpumem.Config
---@param args table
---@param plan gpumem.cli.Plan
---@return string[]
local function notes_on(config, args, plan)
  local notes = config:notes()
  if config.schedule.type ~= "one_shot" then
    notes[#notes + 1] = "nothing trains between steps here, so the schedule's final sparsity was "
      .. "applied at once"
  end
  if args.calibration and not config:requires_calibration() then
    notes[#notes + 1] = "the method magnitude does not use --calibration"
  end
  return table.move(plan.notes, 1, #plan.notes, #notes + 1, notes)
end

---@param model gpumem.cli.Model
---@param output gpumem.cli.Output
---@param notes string[]
local function copy_companions(model, output, notes)
  local to_copy, left_out = model:companions()
  for _, name in ipairs(to_copy) do
    check(output:add(name):append_file(model:path_of(name)))
  end
  if #left_out > 0 then
    notes[#notes + 1] = "folders and other weights were not copied: "
      .. table.concat(left_out, ", ")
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
  table.insert(result.notes, SAME_SIZE)
  return result
end

---@param args table
---@return gpumem.cli.PruneResult
local function prune_model(args)
  local config = settle_config(args)
  local model <close> = new_model()
  model:open(args.input)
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
  local notes = notes_on(config, args, plan)
  if output.is_folder then
    copy_companions(model, output, notes)
  end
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
  output:publish()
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
