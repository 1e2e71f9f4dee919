-- What each of a model's tensors is for. A checkpoint holds no module types, so this goes by names,
-- by where a tensor sits among the others, and by its shape. A doubt keeps a tensor dense.

local chain = require "gpumem.prune.chain"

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
local is_router = any_part [[@router@ route route_@ routing@ gate gating@ wg @expert_gate moe_gate
  gate_network @gate_inp@]]

-- Inner layers have these names too, as in "encoder.layer.0.output.dense".
local is_outer_head = any_part [[output_layer output_projection proj_out]]
local LAST_OUTER_PARTS = { shared = true, output = true, score = true, decoder = true }

-- The parts of a block, the layers that have such a name only in a block, and lists of blocks.
local is_attention = any_part [[@attn@ @attention@ mixer]]
local is_feed_forward = any_part [[@mlp@ @ffn@ @feed_?forward@ ff densereludense moe @_moe
  @experts?@]]
local is_block_layer = any_part [[@_proj fc%d linear%d w[%dqkvo] dense_@ intermediate
  output%.dense]]
local is_block_list = any_part [[@layer@ @block@ blks? h @stage@ @coders]]

local is_in_an_expert = any_part [[@experts?[._]%d+ @experts%.expert_%d+ shared_experts?%.@]]

---@param name string
---@return string module In lower case, between dots, and without a last "weight" or its like.
local function module_of(name)
  local module = "." .. name:lower():gsub("/", ".") .. "."
  local rest, last = module:match("^(.+%.)([^.]*)%.$")
  return (last == "weight" or last == "kernel" or last == "bias") and rest or module
end

---@param module string
---@return fun(): string?, string? parts Its name up to each number, and what follows if anything.
local function numbered_parts(module)
  local ends = module:gmatch("%d%.()[^.]")
  return function()
    local at = ends()
    return at and module:sub(1, at - 1), at and module:sub(at - 1)
  end
end

---@param name string Such as "model.embed_tokens.weight".
---@return boolean
function roles.is_embedding_or_head(name)
  local module = module_of(name)
  return is_embedding(module) or is_head(module) or not numbered_parts(module)()
    and (is_outer_head(module) or LAST_OUTER_PARTS[module:match("([^.]*)%.$")]
      or module == ".transformer.w.") -- CTRL's tokens
end

---@class gpumem.prune.Survey
---@field in_blocks table<string, true> By name.
---@field block_shapes table<string, true> Such as "8x4".
---@field names_weights? boolean Its layers' matrices end in ".weight", as in PyTorch.
---@field experts table<integer, true> How many its mixtures have.
---@field chained? table<string, true> The inner layers, if it is a network without blocks.

---A number alone makes no block, since nn.Sequential numbers its embedding and its head too.
---@param module string
---@param weights_in table<string, integer> How many each numbered module holds.
---@return boolean
local function is_in_a_block(module, weights_in)
  for block, rest in numbered_parts(module) do
    if is_attention(rest) or is_feed_forward(rest) or is_in_an_expert(block)
      or is_block_list(block) and (weights_in[block] > 1 or is_block_layer(rest)) then
      return true
    end
  end
  return module:find("%.weight_[ih]h_l%d") ~= nil -- a recurrent layer
end

---@param weights gpumem.prune.Tensor[]
---@return table<integer, true>
local function count_experts(weights)
  local by_holder, counts = {}, {}
  for _, tensor in ipairs(weights) do
    local module = module_of(tensor.name)
    local holder, number = module:match("^(.-experts?)[._][%a_]*(%d+)%.")
    if holder then
      by_holder[holder] = math.max(by_holder[holder] or 0, tonumber(number) + 1)
    elseif #tensor.shape == 3 and (module:find("experts%.") or module:find("_exps%.")) then
      counts[tensor.shape[1]] = true
    end
  end
  for _, count in pairs(by_holder) do
    counts[count] = true
  end
  return counts
end

---@param tensors gpumem.prune.Tensor[]
---@param is_whole boolean
---@return gpumem.prune.Survey
local function survey(tensors, is_whole)
  local weights, weights_in = {}, {}
  for _, tensor in ipairs(tensors) do
    if #tensor.shape >= 2 then
      weights[#weights + 1] = tensor
      for block in numbered_parts(module_of(tensor.name)) do
        weights_in[block] = (weights_in[block] or 0) + 1
      end
    end
  end
  local found = { in_blocks = {}, block_shapes = {}, experts = count_experts(weights) }
  for _, tensor in ipairs(weights) do
    if is_in_a_block(module_of(tensor.name), weights_in) then
      found.in_blocks[tensor.name], found.block_shapes[table.concat(tensor.shape, "x")] = true, true
      found.names_weights = found.names_weights or tensor.name:find("%.weight$") ~= nil
    end
  end
  found.chained = is_whole and not next(found.in_blocks) and chain.inner_layers(tensors) or nil
  return found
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
  if not next(model.in_blocks) then
    return model.chained and not model.chained[name] and not is_attention(module)
      and "not known to feed another layer" or nil
  elseif not model.in_blocks[name] then
    return "outside the numbered blocks"
  elseif model.names_weights and not name:find("[._]weight$")
    and not name:find("%.weight_[ih]h[^.]*$") then -- a recurrent layer's
    return "not named as a layer's weight"
  end
  local is_up_or_down = not is_attention(module) and model.block_shapes[columns .. "x" .. rows]
  return short <= NARROW and long >= TIMES_AS_LONG * short and not is_up_or_down and "very narrow"
    or nil
end

---@param tensor gpumem.prune.Tensor
---@param model gpumem.prune.Survey
---@param sizes gpumem.prune.Sizes
---@return string?
local function role_of(tensor, model, sizes)
  local module, rows, columns = module_of(tensor.name), table.unpack(tensor.shape)
  if is_router(module) then
    return roles.ROUTER
  elseif roles.is_embedding_or_head(tensor.name) then
    return roles.EMBEDDING_OR_HEAD
  elseif #tensor.shape ~= 2 then
    return nil
  end
  -- In attention or within an expert, a size that equals one of the model's counts is chance.
  local short = math.min(rows, columns)
  if (model.experts[rows] or sizes.experts[rows] or model.experts[short] or sizes.experts[short])
    and not is_attention(module) and not is_in_an_expert(module) then
    return roles.ROUTER
  end
  local is_plain_layer = model.in_blocks[tensor.name]
    and (is_attention(module) or is_feed_forward(module) or is_block_layer(module))
  return sizes.outputs[rows] and not is_plain_layer and roles.EMBEDDING_OR_HEAD
    or doubt_about(tensor, module, model)
end

---@param tensors gpumem.prune.Tensor[]
---@param sizes? gpumem.prune.Sizes Given for a whole checkpoint, and not for a choice of weights.
---@return table<string, string> roles By name, of those that are not known to be inner layers.
function roles.of(tensors, sizes)
  local model, found = survey(tensors, sizes ~= nil), {}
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
