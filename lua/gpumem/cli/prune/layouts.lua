-- Which way round each weight is stored. PyTorch's layers keep [out, in], but transformers' Conv1D,
-- Flax and Paddle keep [in, out], and a safetensors file does not say which it holds.

---@alias gpumem.cli.Layout "out-in"|"in-out"|"unknown"

-- GPT-2 gave its Conv1D layers these names, and later models reuse them for either layout.
local CONV1D_NAMES = { c_attn = true, q_attn = true, c_proj = true, c_fc = true, c_fc2 = true }

---@type table<string, gpumem.cli.Layout> Of the layers with those names, by model_type.
local KNOWN_MODELS = {
  gpt2 = "in-out", ["openai-gpt"] = "in-out", imagegpt = "in-out", clvp_decoder = "in-out",
  decision_transformer = "in-out",
  gpt_bigcode = "out-in", gpt_neo = "out-in", starcoder2 = "out-in", qwen = "out-in",
  exaone = "out-in",
}

local TRANSPOSED_CONVOLUTIONS = {
  "transpos", "deconv", "convtr", "conv_?t%f[%A]", "upsampl", "upscal",
}

---@param name string
---@return string
local function layer_of(name)
  return name:match("([^.]*)%.weight$") or ""
end

---Tensors that must share a layout: those of one stack of blocks, with or without GPT-2's names.
---@param name string
---@return string
local function family_of(name)
  return (CONV1D_NAMES[layer_of(name)] and "1" or "0") .. (name:match("^(.-)%f[%w]%d+%.") or name)
end

---@param first boolean? The first dimension has the size of the outputs.
---@param second boolean? The second has.
---@return gpumem.cli.Layout?
local function by_outputs(first, second)
  return first and not second and "out-in" or second and not first and "in-out" or nil
end

---A bias has one element for each output. c_attn and c_fc take the hidden size as their inputs.
---@param entry gpumem.safetensors.Entry
---@param shapes table<string, integer[]>
---@param widths table<integer, true>
---@return gpumem.cli.Layout?
local function by_shape(entry, shapes, widths)
  local rows, columns, layer = entry.shape[1], entry.shape[2], layer_of(entry.name)
  local module = entry.name:match("^(.*)weight$") or entry.name:match("^(.*)kernel$")
  local bias = module and shapes[module .. "bias"]
  if bias and #bias == 1 then
    return by_outputs(rows == bias[1], columns == bias[1])
  end
  return (layer == "c_attn" or layer == "c_fc") and by_outputs(widths[columns], widths[rows]) or nil
end

---@param name string
---@param types string[]
---@return gpumem.cli.Layout
local function by_name(name, types)
  if not CONV1D_NAMES[layer_of(name)] then
    local is_among_conv1d = #types == 1 and KNOWN_MODELS[types[1]] == "in-out"
    return (is_among_conv1d or name:find("%f[%w]kernel$")) and "unknown" or "out-in"
  end
  local layout
  for _, model_type in ipairs(types) do
    local known = KNOWN_MODELS[model_type]
    layout = known and layout and known ~= layout and "unknown" or layout or known
  end
  return layout or "unknown"
end

---A convolution is [out, in, ...], unless it is a transposed one. Any other tensor of three
---dimensions may be a stack of experts, which some models keep one way round and some the other.
---@param entry gpumem.safetensors.Entry
---@param evidence gpumem.cli.Layout?
---@return gpumem.cli.Layout
local function of_higher_rank(entry, evidence)
  local name = entry.name:lower()
  for _, pattern in ipairs(TRANSPOSED_CONVOLUTIONS) do
    evidence = evidence or name:find(pattern) and "unknown"
  end
  local is_convolution = name:find("%f[%w]weight$") and not name:find("expert")
    and (#entry.shape > 3 or name:find("conv") or evidence)
  return is_convolution and (evidence or "out-in") == "out-in" and "out-in" or "unknown"
end

---@param entries gpumem.safetensors.Entry[] All of the model's.
---@param description gpumem.cli.Description
---@return fun(entry: gpumem.safetensors.Entry): gpumem.cli.Layout
return function(entries, description)
  local shapes, families = {}, {}
  for _, entry in ipairs(entries) do
    shapes[entry.name] = entry.shape
  end
  for _, entry in ipairs(entries) do
    local layout = #entry.shape == 2 and by_shape(entry, shapes, description.widths)
    if layout then
      local family = family_of(entry.name)
      families[family] = (families[family] or layout) == layout and layout or "unknown"
    end
  end
  return function(entry)
    local evidence = by_shape(entry, shapes, description.widths)
    if #entry.shape > 2 then
      return of_higher_rank(entry, evidence)
    end
    return evidence or families[family_of(entry.name)] or by_name(entry.name, description.types)
  end
end
