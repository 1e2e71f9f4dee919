-- What each of a model's tensors is for. A checkpoint holds no module types, so this goes by names,
-- by where a tensor sits among the others, and by its shape. A doubt keeps a tensor dense.

---@class gpumem.prune.Tensor
---@field name string
---@field shape integer[]

---@class gpumem.prune.Sizes Each is a set of the counts that the model's config gives.
---@field experts table<integer, true>
---@field outputs table<integer, true> Tokens and labels.

local roles = { EMBEDDING_OR_HEAD = "embedding or head", ROUTER = "router" }

---@param text string Patterns, each of which must match a whole part of a dotted name.
---@return fun(module: string): boolean
local function any_part(text)
  local patterns = {}
  for pattern in text:gmatch("%S+") do
    patterns[#patterns + 1] = "%." .. pattern:gsub("@", "[^.]*") .. "%."
  end
  return function(module)
    for _, pattern in ipairs(patterns) do
      if module:find(pattern) then
        return true
      end
    end
    return false
  end
end

-- "@" is any text within a part.
local is_embedding = any_part [[@embed@ @%f[%a]embs?%f[%A]@ wte wpe @codebook@
  @relative_attention_bias @position_bias@]]
local is_head = any_part [[heads? @_heads? lm_head@ lm_loss @classifier@ cls qa_outputs
  vocab_projector @hypernetworks@]]
local is_router = any_part [[@router@ gate gating@ wg @expert_gate moe_gate gate_network]]

-- Inner layers have these names too, as in "encoder.layer.0.output.dense".
local is_outer_head = any_part [[output_layer output_projection proj_out]]
local LAST_OUTER_PARTS = { shared = true, output = true, score = true, decoder = true }

-- Where a size that equals the vocabulary's, or the number of experts, is a coincidence.
local is_attention = any_part [[@attn@ @attention@ mixer]]
local is_feed_forward = any_part [[@mlp@ @ffn@ @feed_?forward@ ff @experts?@ fc%d intermediate
  dense@ @_proj]]

---@param name string
---@return string module In lower case, between dots, and without a last "weight" or "bias".
local function module_of(name)
  return (("." .. name:lower() .. "."):gsub("%.weight%.$", "."):gsub("%.bias%.$", "."))
end

---A number that is the last part, as in "classifier.1", counts single layers and not blocks.
---@param module string
---@return boolean
local function is_in_a_block(module)
  return (module:find("[._]%d+%..") or module:find("layer%d+%..") or module:find("block%d+%.."))
    ~= nil
end

---@param name string Such as "model.embed_tokens.weight".
---@return boolean
function roles.is_embedding_or_head(name)
  local module = module_of(name)
  return is_embedding(module) or is_head(module) or not is_in_a_block(module)
    and (is_outer_head(module) or LAST_OUTER_PARTS[module:match("([^.]*)%.$")]
      or module == ".transformer.w.") -- CTRL's tokens
end

---@class gpumem.prune.Survey
---@field has_blocks? boolean
---@field names_weights? boolean Its layers' matrices end in ".weight", as in PyTorch.
---@field experts table<string, integer> By the module that holds them.
---@field has_convolutions? boolean
---@field inputs table<integer, true> The second dimension of each weight.
---@field names table<string, true>

---@param tensors gpumem.prune.Tensor[]
---@return gpumem.prune.Survey
local function survey(tensors)
  local found = { experts = {}, inputs = {}, names = {} }
  for _, tensor in ipairs(tensors) do
    local module = module_of(tensor.name)
    found.has_convolutions = found.has_convolutions or #tensor.shape == 4
    found.inputs[tensor.shape[2] or 0], found.names[tensor.name] = true, true
    if #tensor.shape >= 2 and is_in_a_block(module) then
      found.has_blocks = true
      found.names_weights = found.names_weights or tensor.name:find("%.weight$") ~= nil
    end
    local holder, rest = module:match("^(.-%.)[%a_]*experts%.(.*)")
    local number = holder and math.tointeger(tonumber(rest:match("^[%a_]*(%d+)%..") or ""))
    local count = number and number + 1 or holder and #tensor.shape == 3 and tensor.shape[1]
    if count then
      found.experts[holder] = math.max(found.experts[holder] or 0, count)
    end
  end
  return found
end

---A router has a score for each expert, and lies beside them.
---@param module string
---@param shape integer[]
---@param model gpumem.prune.Survey
---@param sizes gpumem.prune.Sizes
---@return boolean
local function scores_experts(module, shape, model, sizes)
  if is_attention(module) or module:find("expert") or module:find("_proj%.$") then
    return false
  end
  local holder = module:match("^(.*%.)[^.]*%.$") or ""
  local count = model.experts[holder] or model.experts[holder:match("^(.*%.)[^.]*%.$")]
  return shape[1] == count or shape[2] == count or sizes.experts[shape[1]] == true
end

-- Such a matrix gives a few scores or gates, or is a small table. Pruning it saves nothing.
local NARROW, TIMES_AS_LONG = 16, 32

---Why a matrix that nothing marks as an embedding, a head or a router may still be one.
---@param tensor gpumem.prune.Tensor
---@param module string
---@param model gpumem.prune.Survey
---@return string?
local function doubt_about(tensor, module, model)
  local name, rows, columns = tensor.name, table.unpack(tensor.shape)
  local short, long = math.min(rows, columns), math.max(rows, columns)
  if not model.has_blocks then
    local is_last = model.names[name:gsub("weight$", "") .. "bias"] and not model.inputs[rows]
    return model.has_convolutions and is_last and roles.EMBEDDING_OR_HEAD or nil
  elseif not is_in_a_block(module) then
    return "outside the numbered blocks"
  elseif model.names_weights and not name:find("[._]weight$")
    and not name:find("%.weight_[ih]h[^.]*$") then -- a recurrent layer's
    return "not named as a layer's weight"
  elseif short <= NARROW and long >= TIMES_AS_LONG * short and not is_feed_forward(module) then
    return "very narrow"
  end
end

---@param tensor gpumem.prune.Tensor
---@param model gpumem.prune.Survey
---@param sizes gpumem.prune.Sizes
---@return string?
local function role_of(tensor, model, sizes)
  local module, shape = module_of(tensor.name), tensor.shape
  if is_router(module) then
    return roles.ROUTER
  elseif roles.is_embedding_or_head(tensor.name) then
    return roles.EMBEDDING_OR_HEAD
  elseif #shape ~= 2 then
    return nil
  elseif scores_experts(module, shape, model, sizes) then
    return roles.ROUTER
  end
  local is_plain_layer = is_in_a_block(module) and (is_attention(module) or is_feed_forward(module))
  return sizes.outputs[shape[1]] and not is_plain_layer and roles.EMBEDDING_OR_HEAD
    or doubt_about(tensor, module, model)
end

---@param tensors gpumem.prune.Tensor[] All of the model's.
---@param sizes? gpumem.prune.Sizes
---@return table<string, string> roles By name, of those that are not known to be inner layers.
function roles.of(tensors, sizes)
  local model, found = survey(tensors), {}
  for _, tensor in ipairs(tensors) do
    found[tensor.name] = role_of(tensor, model, sizes or { experts = {}, outputs = {} })
  end
  return found
end

---@param role string?
---@param config gpumem.Config
---@return boolean
function roles.stays_dense(role, config)
  return role == roles.ROUTER or role ~= nil and config.skip_embed_layers
end

return roles
