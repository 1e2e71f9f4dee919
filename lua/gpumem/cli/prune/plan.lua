-- Decides from the headers alone what becomes of each tensor, so that most bad input is refused
-- before any work.

local files = require "gpumem.internal.files"
local roles = require "gpumem.prune.roles"
local values = require "gpumem.internal.values"
local words = require "gpumem.internal.words"

local stop = values.stop

local PRUNED_DTYPES = { f32 = true, f16 = true, bf16 = true }
local MOST_WEIGHTS = 1 << 31

-- How plainly a pattern must ask for a tensor: it asks for the lowest tier that it matches.
local MATRIX, HIGHER_RANK, EMBEDDING = 1, 2, 3

-- transformers' Conv1D keeps its weight as [in, out]. These models make every layer of it ...
local ALL_CONV1D = { gpt2 = true, ["openai-gpt"] = true, imagegpt = true }
-- ... and these, or a model that holds one of the above, only the layers with these names.
local SOME_CONV1D = { decision_transformer = true, clvp_decoder = true }
local CONV1D_NAMES = { c_attn = true, q_attn = true, c_proj = true, c_fc = true }

---The cheapest first.
local CALIBRATION_FORMS = {
  wanda = { "gram_diagonal", "gram", "activations" },
  sparse_gpt = { "gram", "activations" },
}

---@class gpumem.cli.Task
---@field entry gpumem.safetensors.Entry
---@field shape integer[] As a matrix: the first dimension by all the others.
---@field transposed boolean
---@field calibration? string The form that the calibration file has for it.

---@class gpumem.cli.Plan
---@field tasks table<string, gpumem.cli.Task> By tensor.
---@field skipped { name: string, reason: string }[]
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
  local name = entry.name:lower()
  if name:find("bias[^.]*$") then
    return "bias"
  elseif name:find("norm[^.]*%.[^.]*$") or name:find("%f[%w]ln%f[%W][^.]*%.[^.]*$") then
    return "norm"
  elseif #entry.shape < 2 then
    return "not a matrix"
  elseif not PRUNED_DTYPES[entry.dtype] then
    return "dtype " .. entry.dtype
  elseif name:find("scale[^.]*$") then
    return "quantization scales"
  elseif name:find("%f[%w]a_log$") then
    return "decay rates" -- of a state-space model, and logarithms: zero is no small value
  end
  return entry.bytes == 0 and "empty" or nil
end

---@param entry gpumem.safetensors.Entry
---@return integer
local function tier_of(entry)
  return roles.is_embedding_or_head(entry.name) and EMBEDDING
    or #entry.shape > 2 and HIGHER_RANK or MATRIX
end

---@param entries gpumem.safetensors.Entry[]
---@param globs string[]
---@return table<string, boolean> included
---@return table<string, boolean> asked_for Matched by a pattern that can mean nothing else.
local function apply_includes(entries, globs)
  local included, asked_for = {}, {}
  for _, glob in ipairs(globs) do
    local found, lowest = matching(entries, glob), EMBEDDING
    if #found == 0 then
      stop("InvalidArgument", "--include '%s' matches no tensor; the only wildcards are * and ?",
        glob)
    end
    for _, entry in ipairs(found) do
      lowest = unfit(entry) and lowest or math.min(lowest, tier_of(entry))
    end
    for _, entry in ipairs(found) do
      included[entry.name] = true
      asked_for[entry.name] = asked_for[entry.name] or tier_of(entry) == lowest
    end
  end
  return included, asked_for
end

---@param plan gpumem.cli.Plan
---@param entries gpumem.safetensors.Entry[]
---@param options gpumem.cli.PlanOptions
---@return gpumem.safetensors.Entry[] chosen
local function choose(plan, entries, options)
  local included, asked_for = apply_includes(entries, options.include)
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
    local stays_dense = options.config.skip_embed_layers and not asked_for[name]
    local reason = unfit(entry)
      or stays_dense and roles.is_embedding_or_head(name) and "embedding or head"
      or excluded[name] and "excluded"
      or #options.include > 0 and not included[name] and "not included"
    if not reason and #entry.shape > 2 and not asked_for[name] then
      reason, unasked[#unasked + 1] = "not a matrix", name
    end
    table.insert(reason and plan.skipped or chosen, reason and { name = name, reason = reason }
      or entry)
  end
  if #unasked > 0 then
    table.insert(plan.notes, ("%s of more than two dimensions stayed dense, such as '%s'; an "
      .. "--include that matches no matrix asks for them"):format(words.count(#unasked, "tensor"),
      unasked[1]))
  end
  return chosen
end

---Python writes Infinity into some of these files, so the text is searched and not parsed.
---@param model gpumem.cli.Model
---@return "all"|"some"|"none"|nil conv1d_layers Nil if no config.json tells.
local function conv1d_layers(model)
  local text, types = files.read_text(model:path_of("config.json")) or "", {}
  for name in text:gmatch('"model_type"%s*:%s*"([^"]*)"') do
    types[#types + 1] = name
  end
  for _, name in ipairs(types) do
    if ALL_CONV1D[name] or SOME_CONV1D[name] then
      return #types == 1 and ALL_CONV1D[name] and "all" or "some"
    end
  end
  return #types > 0 and "none" or nil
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

---@param plan gpumem.cli.Plan
---@param chosen gpumem.safetensors.Entry[]
---@param model gpumem.cli.Model
---@param layout? string
local function assign_layouts(plan, chosen, model, layout)
  local layers, in_doubt = ({ ["in-out"] = "all", ["out-in"] = "none" })[layout], nil
  layers = layers or conv1d_layers(model)
  for _, entry in ipairs(chosen) do
    local has_name = CONV1D_NAMES[entry.name:match("([^.]*)%.weight$")] or false
    local transposed = tier_of(entry) == MATRIX
      and (layers == "all" or layers == "some" and has_name)
    plan.tasks[entry.name] = {
      entry = entry, shape = as_matrix(entry.shape), transposed = transposed,
    }
    in_doubt = in_doubt or not layers and has_name and entry.name
  end
  if in_doubt then
    table.insert(plan.notes, ("'%s' was taken as [out, in], since no config.json names the model; "
      .. "GPT-2 has such tensors as [in, out], and needs --layout in-out"):format(in_doubt))
  end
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
  local inputs, shape = task.shape[task.transposed and 1 or 2], info.shape
  local wanted = ({
    activations = { "samples", inputs }, gram = { inputs, inputs }, gram_diagonal = { inputs },
  })[task.calibration]
  if #shape ~= #wanted or shape[#shape] ~= inputs or wanted[1] == inputs and shape[1] ~= inputs then
    stop("InvalidArgument", "the calibration %s.%s has the shape [%s], but needs [%s]: tensor '%s' "
      .. "is [%s], taken as %s (see --layout)", name, task.calibration, table.concat(shape, ", "),
      table.concat(wanted, ", "), name, table.concat(task.shape, ", "),
      task.transposed and "[in, out]" or "[out, in]")
  end
end

---@param task gpumem.cli.Task
---@param config gpumem.Config
local function check_shape(task, config)
  local function refuse(kind, why, ...)
    stop(kind, "tensor '%s' %s; leave it dense with --exclude", task.entry.name, why:format(...))
  end
  local inputs, group = task.shape[task.transposed and 1 or 2], config.pattern.m or 1
  local needs_layout = config.method ~= "magnitude" or config.pattern.type ~= "unstructured"
  if task.shape[1] * task.shape[2] > MOST_WEIGHTS then
    refuse("Unsupported", "has more than 2^31 weights")
  elseif needs_layout and #task.entry.shape > 2 and task.entry.name:find("expert") then
    -- Some models stack them as [out, in] and some as [in, out], and each has its own inputs.
    refuse("Unsupported", "is a stack of experts, which only unstructured magnitude can prune")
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
  local chosen = choose(plan, entries, options)
  if #chosen == 0 then
    local first = plan.skipped[1]
    local why = first and ("every tensor is left alone, such as '%s' (%s)"):format(first.name,
      first.reason) or "there are no tensors"
    stop("InvalidArgument", "there is nothing to prune: %s",
      table.concat({ why, table.unpack(plan.notes) }, "; "))
  end
  assign_layouts(plan, chosen, model, options.layout)
  for _, entry in ipairs(chosen) do
    check_shape(plan.tasks[entry.name], options.config)
    if options.calibration then
      assign_calibration(plan.tasks[entry.name], options.calibration, options.config.method)
    end
  end
  return plan
end
