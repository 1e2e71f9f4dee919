-- What a tensor is for, as far as its name tells.

-- Parts of a dotted name, besides any that holds "embed".
local EMBEDDINGS = { wte = true, wpe = true, relative_attention_bias = true }
local HEADS = {
  lm_head = true, lm_loss = true, generator_lm_head = true, vocab_projector = true,
  output_layer = true, output_projection = true, proj_out = true,
}

-- Inner layers have these names too, as in "encoder.layer.0.output.dense".
local OUTERMOST = {
  shared = true, head = true, output = true, classifier = true, score = true, qa_outputs = true,
}

local roles = {}

---@param name string Such as "model.embed_tokens.weight".
---@return boolean
function roles.is_embedding_or_head(name)
  local module = name:lower():gsub("%.weight$", "")
  local is_in_a_layer = module:find("%.%d+%.") ~= nil
  for part in module:gmatch("[^.]+") do
    local is_embedding = EMBEDDINGS[part] or part:find("embed") or part:find("%f[%a]emb%f[%A]")
    if is_embedding or HEADS[part] and not is_in_a_layer then
      return true
    end
  end
  return module:find("predictions%.decoder$") ~= nil or module == "transformer.w" -- CTRL's tokens
    or not is_in_a_layer and OUTERMOST[module:match("[^.]*$")] == true
end

return roles
