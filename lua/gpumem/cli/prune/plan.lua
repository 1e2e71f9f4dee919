-- Decides from the headers alone what becomes of each tensor, so that most bad input is refused
-- before any work.

local describe = require "gpumem.cli.prune.description"
local find_layouts = require "gpumem.cli.prune.layouts"
local refuse_quantized = require "gpumem.cli.prune.quantization"
local roles = require "gpumem.prune.roles"
local values = require "gpumem.internal.values"
local words = require "gpumem.internal.words"

local stop = values.stop

local PRUNED_DTYPES = { f32 = true, f16 = true, bf16 = true }
local MOST_WEIGHTS = 1 << 31

-- How plainly a pattern must ask for a tensor: it asks for the lowest tier that it matches.
local MATRIX, HIGHER_RANK, IN_DOUBT, DELICATE = 1, 2, 3, 4

---The cheapest first.
local CALIBRATION_FORMS = {
  wanda = { "gram_diagonal", "gram", "activations" },
  sparse_gpt = { "gram", "activations" },
}

---@class gpumem.cli.Task
---@field entry gpumem.safetensors.Entry
---@field shape integer[] As a matrix: the first dimension by all the others.
---@field layout gpumem.cli.Layout
---@field inputs integer
---@field calibration? string The form that the calibration file has for it.

---@alias gpumem.cli.Skipped { name: string, reason: string, shape: integer[] }

---@class gpumem.cli.Plan
---@field tasks table<string, gpumem.cli.Task> By tensor.
---@field skipped gpumem.cli.Skipped[]
---@field notes string[]

---@class gpumem.cli.PlanOptions
---@field config gpumem.Config
---@field include string[]
---@field exclude string[]
---@field layout? "out-in"|"in-out"
---@field calibration? gpumem.SafetensorsFile

local WILDCARDS = { ["*"] = ".*", ["?"] = "." }

---@param glob string
---@return string lua_pattern
local function compile(glob)
  local start, body, finish = glob:match("^(%^?)(.-)(%$?)$")
  body = body:gsub("%*+", "*"):gsub("([%%\\]?)(%p)", function(escape, mark)
    return escape == "" and WILDCARDS[mark] or "%" .. mark
  end)
  return start .. body .. finish
end

---@param entries gpumem.safetensors.Entry[]
---@param glob string
---@return gpumem.safetensors.Entry[]
local function matching(entries, glob)
  local found, pattern = {}, compile(glob)
  for _, entry in ipairs(entries) do
    found[#found + 1] = entry.name:find(pattern) and entry or nil
  end
  return found
end

---Why the tensor is never pruned, if so.
---@param entry gpumem.safetensors.Entry
---@return string?
local function unfit(entry)
  local name = entry.name:lower():gsub("/", ".")
  if name:find("bias[^.]*$") then
    return "bias"
  elseif name:find("norm[^.]*%.[^.]*$") or name:find("%f[%w]ln%f[%W][^.]*%.[^.]*$") then
    return "norm"
  elseif #entry.shape < 2 then
    return "not a matrix"
  elseif not PRUNED_DTYPES[entry.dtype] then
    return "dtype " .. entry.dtype
  elseif name:find("scale[^.]*$") then
    return "scales"
  elseif name:find("%f[%w]a_log$") then
    return "decay rates" -- of a state-space model, and logarithms: zero is no small value
  end
  return entry.bytes == 0 and "empty" or nil
end

---@param entry gpumem.safetensors.Entry
---@param role string?
---@return integer
local function tier_of(entry, role)
  return (role == roles.EMBEDDING_OR_HEAD or role == roles.ROUTER) and DELICATE
    or role and IN_DOUBT or #entry.shape > 2 and HIGHER_RANK or MATRIX
end

---@param entries gpumem.safetensors.Entry[]
---@param role_of table<string, string>
---@param globs string[]
---@return table<string, boolean> included
---@return table<string, boolean> asked_for Matched by a pattern that can mean nothing else.
local function apply_includes(entries, role_of, globs)
  local included, asked_for = {}, {}
  for _, glob in ipairs(globs) do
    local found, lowest = matching(entries, glob), DELICATE
    if #found == 0 then
      stop("InvalidArgument", "--include '%s' matches no tensor; the only wildcards are * and ?",
        glob)
    end
    for _, entry in ipairs(found) do
      lowest = unfit(entry) and lowest or math.min(lowest, tier_of(entry, role_of[entry.name]))
    end
    for _, entry in ipairs(found) do
      included[entry.name] = true
      asked_for[entry.name] = asked_for[entry.name] or tier_of(entry, role_of[entry.name]) == lowest
    end
  end
  return included, asked_for
end

---Activations with no samples say that no input came to the layer, as with an idle expert.
---@param name string
---@param calibration? gpumem.SafetensorsFile
---@return boolean
local function is_unreached(name, calibration)
  local info = calibration and calibration:info(name .. ".activations")
  return info ~= nil and info.shape[1] == 0
end

---@param plan gpumem.cli.Plan
---@param entries gpumem.safetensors.Entry[]
---@param role_of table<string, string>
---@param options gpumem.cli.PlanOptions
---@return gpumem.safetensors.Entry[] chosen
local function choose(plan, entries, role_of, options)
  local included, asked_for = apply_includes(entries, role_of, options.include)
  local excluded, chosen = {}, {}
  for _, glob in ipairs(options.exclude) do
    local found = matching(entries, glob)
    plan.notes[#plan.notes + 1] = #found == 0 and ("--exclude '%s' matches no tensor"):format(glob)
      or nil
    for _, entry in ipairs(found) do
      excluded[entry.name] = true
    end
  end
  local unasked = {}
  for _, entry in ipairs(entries) do
    local name = entry.name
    local reason = unfit(entry)
      or not asked_for[name] and roles.stays_dense(role_of[name], options.config) and role_of[name]
      or excluded[name] and "excluded"
      or #options.include > 0 and not included[name] and "not included"
      or is_unreached(name, options.calibration) and "not reached by the calibration"
    if not reason and #entry.shape > 2 and not asked_for[name] then
      reason, unasked[#unasked + 1] = "not a matrix", name
    end
    table.insert(reason and plan.skipped or chosen,
      reason and { name = name, reason = reason, shape = entry.shape } or entry)
  end
  if #unasked > 0 then
    table.insert(plan.notes, ("%s of more than two dimensions stayed dense, such as '%s'; an "
      .. "--include that matches no matrix asks for them"):format(words.count(#unasked, "tensor"),
      unasked[1]))
  end
  return chosen
end

---@param shape integer[]
---@return integer[]
local function as_matrix(shape)
  local columns = 1
  for i = 2, #shape do
    columns = columns * shape[i]
  end
  return { shape[1], columns }
end

---@param entry gpumem.safetensors.Entry
---@param role string?
---@param found gpumem.cli.Layout What the model's files tell.
---@param given? gpumem.cli.Layout
---@param widths table<integer, true> Hidden sizes.
---@return gpumem.cli.Layout
local function settle_layout(entry, role, found, given, widths)
  if #entry.shape > 2 then
    return found
  elseif role == roles.EMBEDDING_OR_HEAD and found ~= "in-out" then
    local is_by_token = entry.name:find("weight$")
      and (widths[entry.shape[2]] or not widths[entry.shape[1]])
    return (found == "out-in" or is_by_token) and "out-in" or given or found -- even in GPT-2
  end
  return role ~= roles.EMBEDDING_OR_HEAD and given or found
end

---@param task gpumem.cli.Task
---@param file gpumem.SafetensorsFile
---@param method string
local function assign_calibration(task, file, method)
  local name, forms, info = task.entry.name, CALIBRATION_FORMS[method], nil
  for i = #forms, 1, -1 do
    local found = file:info(name .. "." .. forms[i])
    task.calibration, info = found and forms[i] or task.calibration, found or info
  end
  if not info then
    stop("InvalidArgument", "the calibration has nothing that %s can use for tensor '%s': it needs "
      .. "%s.%s", method, name, name, table.concat(forms, " or ."))
    return
  end
  local inputs, shape = task.inputs, info.shape
  local wanted = ({
    activations = { "samples", inputs }, gram = { inputs, inputs }, gram_diagonal = { inputs },
  })[task.calibration]
  if #shape ~= #wanted or shape[#shape] ~= inputs or wanted[1] == inputs and shape[1] ~= inputs then
    stop("InvalidArgument", "the calibration %s.%s has the shape [%s], but needs [%s]: tensor '%s' "
      .. "is [%s], taken as %s (see --layout)", name, task.calibration, table.concat(shape, ", "),
      table.concat(wanted, ", "), name, table.concat(task.shape, ", "),
      task.layout == "in-out" and "[in, out]" or "[out, in]")
  end
end

---@param task gpumem.cli.Task
---@param config gpumem.Config
local function check_shape(task, config)
  local function refuse(kind, why, ...)
    stop(kind, "tensor '%s' %s; leave it dense with --exclude", task.entry.name, why:format(...))
  end
  local inputs, group = task.inputs, config.pattern.m or 1
  local needs_layout = config.method ~= "magnitude" or config.pattern.type ~= "unstructured"
  if task.shape[1] * task.shape[2] > MOST_WEIGHTS then
    refuse("Unsupported", "has more than 2^31 weights")
  elseif needs_layout and task.layout == "unknown" and #task.entry.shape > 2 then
    refuse("Unsupported", "is a stack of experts, or at least no plain convolution, so only "
      .. "unstructured magnitude can prune it")
  elseif needs_layout and task.layout == "unknown" then
    stop("InvalidArgument", "neither config.json nor the shapes tell whether tensor '%s' is "
      .. "[out, in] or, as in GPT-2, [in, out]; give --layout out-in or --layout in-out",
      task.entry.name)
  elseif inputs % group ~= 0 then
    refuse("InvalidArgument", "has %d inputs, which groups of %d do not divide", inputs, group)
  end
end

---@param model gpumem.cli.Model
---@param options gpumem.cli.PlanOptions
---@return gpumem.cli.Plan
return function(model, options)
  local plan, entries = { tasks = {}, skipped = {}, notes = {} }, {}
  for _, shard in ipairs(model.shards) do
    table.move(shard.entries, 1, #shard.entries, #entries + 1, entries)
  end
  local description = describe(model:path_of("config.json"))
  refuse_quantized(model, entries, description)
  local role_of = roles.of(entries, description)
  local chosen = choose(plan, entries, role_of, options)
  if #chosen == 0 then
    local first = plan.skipped[1]
    for _, skipped in ipairs(plan.skipped) do
      first = #skipped.shape == 2 and #first.shape ~= 2 and skipped or first
    end
    local why = first and ("every tensor is left alone, such as '%s' (%s)"):format(first.name,
      first.reason) or "there are no tensors"
    if first and first.reason == role_of[first.name] then
      why = why .. ", which --include can ask for"
    end
    stop("InvalidArgument", "there is nothing to prune: %s",
      table.concat({ why, table.unpack(plan.notes) }, "; "))
  end
  local layout_of = find_layouts(entries, description)
  for _, entry in ipairs(chosen) do
    local shape = as_matrix(entry.shape)
    local layout = settle_layout(entry, role_of[entry.name], layout_of(entry), options.layout,
      description.widths)
    local task = {
      entry = entry, shape = shape, layout = layout, inputs = shape[layout == "in-out" and 1 or 2],
    }
    plan.tasks[entry.name] = task
    check_shape(task, options.config)
    if options.calibration then
      assign_calibration(task, options.calibration, options.config.method)
    end
  end
  return plan
end
