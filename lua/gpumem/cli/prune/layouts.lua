-- Which way round each weight is stored. PyTorch's layers keep [out, in], but transformers' Conv1D,
-- Flax and Paddle keep [in, out], and a safetensors file does not say which it holds.

local bias_of = require("gpumem.prune.chain").bias_of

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

-- Their other layers are PyTorch's, which counts where no shape tells.
local PYTORCH_MODELS = {
  llama = true, mistral = true, mixtral = true, qwen2 = true, qwen3 = true, gemma = true,
  bert = true, t5 = true, vit = true, olmoe = true, flex_olmo = true, cohere2_moe = true,
  granitemoe = true, granitemoeshared = true, jetmoe = true, rwkv = true, cpmant = true,
  granitemoe_swa = true, vits = true,
}

-- The layers whose inputs have the hidden size, and those whose outputs have it.
local FROM_HIDDEN = {
  qkv = true, qkv_proj = true, wqkv = true, query_key_value = true, q_proj = true, k_proj = true,
  v_proj = true, up = true, up_proj = true, gate_proj = true, gate_up_proj = true, fc1 = true,
  fc_in = true, linear1 = true, dense_h_to_4h = true, w1 = true, wi = true, wi_0 = true,
  in_proj = true,
}
local TO_HIDDEN = {
  down = true, down_proj = true, fc2 = true, fc_out = true, linear2 = true, dense_4h_to_h = true,
  wo = true, o_proj = true, out_proj = true,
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
  local bias = shapes[bias_of(entry.name)]
  if bias and #bias == 1 then
    return by_outputs(rows == bias[1], columns == bias[1])
  end
  return (layer == "c_attn" or layer == "c_fc") and by_outputs(widths[columns], widths[rows]) or nil
end

---What a layer's name and the hidden size suggest. That is enough to confirm PyTorch's layout or to
---doubt it, but not to prune by another.
---@param entry gpumem.safetensors.Entry
---@param widths table<integer, true>
---@return gpumem.cli.Layout?
local function hint_of(entry, widths)
  local rows, columns, layer = entry.shape[1], entry.shape[2], layer_of(entry.name):lower()
  local is_cross = entry.name:find("cross") or entry.name:find("encoder_attn") -- another's inputs
  return FROM_HIDDEN[layer] and not is_cross and by_outputs(widths[columns], widths[rows])
    or TO_HIDDEN[layer] and by_outputs(widths[rows], widths[columns]) or nil
end

---@param entries gpumem.safetensors.Entry[]
---@return table<integer, true> widths The lengths of the norms at the start of each block.
local function widths_of_norms(entries)
  local widths = {}
  for _, entry in ipairs(entries) do
    local layer = layer_of(entry.name)
    local is_first_norm = layer == "input_layernorm" or layer == "ln_1" or layer == "norm1"
    if is_first_norm and #entry.shape == 1 then
      widths[entry.shape[1]] = true
    end
  end
  return widths
end

---@param name string
---@param types string[]
---@param seen table<gpumem.cli.Layout, true> What the shapes of other such layers tell or suggest.
---@return gpumem.cli.Layout
local function by_convention(name, types, seen)
  local is_pytorch_name = name:find("%f[%w]weight%f[%W]") or not name:find("[./]")
  local is_confirmed = seen["out-in"] or #types == 0 or PYTORCH_MODELS[types[1]]
    or KNOWN_MODELS[types[1]] == "out-in"
  return is_pytorch_name and not name:find("kernel$") and is_confirmed and not seen["in-out"]
    and "out-in" or "unknown"
end

---@param types string[]
---@return gpumem.cli.Layout layout Of the layers with GPT-2's names.
local function by_model_type(types)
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
  local shapes, families, seen, seen_in = {}, {}, {}, {}
  local widths = next(description.widths) and description.widths or widths_of_norms(entries)
  for _, entry in ipairs(entries) do
    shapes[entry.name] = entry.shape
  end
  for _, entry in ipairs(entries) do
    local layout = #entry.shape == 2 and by_shape(entry, shapes, widths)
    local hint = layout or #entry.shape == 2 and hint_of(entry, widths)
    local family = family_of(entry.name)
    if layout then
      families[family] = (families[family] or layout) == layout and layout or "unknown"
    end
    if hint and not CONV1D_NAMES[layer_of(entry.name)] then
      seen_in[family] = seen_in[family] or {}
      seen[hint], seen_in[family][hint] = true, true
    end
  end
  return function(entry)
    local evidence, family = by_shape(entry, shapes, widths), family_of(entry.name)
    if #entry.shape > 2 then
      return of_higher_rank(entry, evidence)
    end
    return evidence or families[family]
      or CONV1D_NAMES[layer_of(entry.name)] and by_model_type(description.types)
      or by_convention(entry.name, description.types, seen_in[family] or seen)
  end
end
