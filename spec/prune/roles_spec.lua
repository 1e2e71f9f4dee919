local roles = require "gpumem.prune.roles"

local HEAD, ROUTER = roles.EMBEDDING_OR_HEAD, roles.ROUTER

-- The role of the last of the tensors, which are given as names and shapes in turn.
local function role(sizes, ...)
  local given, tensors = { ... }, {}
  for i = 1, #given, 2 do
    tensors[#tensors + 1] = { name = given[i], shape = given[i + 1] }
  end
  sizes.experts, sizes.outputs = sizes.experts or {}, sizes.outputs or {}
  return roles.of(tensors, sizes)[tensors[#tensors].name]
end

local function beside_a_layer(name, shape, sizes)
  return role(sizes or {}, "layers.0.attn.q_proj.weight", { 8, 8 }, name, shape or { 8, 8 })
end

describe("a tensor's role", function()
  it("is an embedding or a head by its name", function()
    for name in ([[transformer.wte.weight wpe.weight embed_out.weight output.weight shared.weight
      bert.embeddings.word_embeddings.weight cls.predictions.decoder.weight tok_emb.weight
      language_model.lm_head.weight classifier.weight head vocab_projector.weight
      output_projection.weight generator_lm_head.weight transformer.w.weight classifier.1.weight
      classifier.out_proj.weight decoder.weight cls.seq_relationship.weight lm_heads.3.weight
      layers.61.shared_head.head.weight decoder.class_embed.0.layers.1.weight
      medusa_head.0.0.linear.weight quantizer.layers.0.codebook.weight]]):gmatch("%S+") do
      assert.equal(HEAD, role({}, name, { 8, 8 }), name)
    end
  end)

  it("is a router by its name", function()
    for name in ([[block_sparse_moe.gate mlp.gate mlp.shared_expert_gate mlp.router mlp.gate.wg
      block_sparse_moe.router.layer mlp.router.classifier]]):gmatch("%S+") do
      assert.equal(ROUTER, beside_a_layer("layers.0." .. name .. ".weight"), name)
    end
  end)

  it("is none for an inner layer", function()
    for name in ([[h.0.attn.c_proj.weight encoder.layer.3.output.dense.weight
      layers.1.attention.output.weight layers.2.mlp.shared_expert.up_proj.weight
      layers.0.mlp.gate_proj.weight layers.0.multi_head_attention.in_proj_weight
      layer1.fc.weight]]):gmatch("%S+") do
      assert.is_nil(beside_a_layer(name), name)
    end
    assert.is_nil(role({}, "member.weight", { 8, 8 }, "fc1", { 8, 8 }))
  end)

  it("is a router if it has a score for each expert", function()
    local name = "layers.0.moe.chooser.weight"
    assert.equal(ROUTER, beside_a_layer(name, { 4, 8 }, { experts = { [4] = true } }))
    assert.equal(ROUTER, role({}, "layers.0.moe.experts.3.up.weight", { 8, 8 }, name, { 4, 8 }))
    assert.equal(ROUTER, role({}, "layers.0.moe.experts.up", { 4, 8, 8 }, name, { 8, 4 }))
    assert.is_nil(beside_a_layer(name, { 4, 8 }))
    assert.is_nil(beside_a_layer("layers.0.attn.k.weight", { 4, 8 }, { experts = { [4] = true } }))
  end)

  it("is a head if it has a score for each token or label, or ends a convolutional net", function()
    local sizes = { outputs = { [10] = true } }
    assert.equal(HEAD, role(sizes, "fc2.weight", { 10, 8 }))
    assert.equal(HEAD, beside_a_layer("layers.0.exit.weight", { 10, 8 }, sizes))
    assert.is_nil(beside_a_layer("layers.0.mlp.up.weight", { 10, 8 }, sizes))
    assert.equal(HEAD,
      role({}, "conv.weight", { 8, 3, 3, 3 }, "fc.bias", { 10 }, "fc.weight", { 10, 8 }))
  end)

  it("is in doubt outside the blocks, without a layer's name, or with few rows", function()
    assert.equal("outside the numbered blocks",
      role({}, "layer1.0.conv1.weight", { 8, 8, 3, 3 }, "fc.weight", { 10, 8 }))
    assert.equal("outside the numbered blocks", beside_a_layer("projector.0.weight"))
    assert.equal("not named as a layer's weight", beside_a_layer("layers.0.attn.time_decay"))
    assert.equal("very narrow", beside_a_layer("layers.0.confidence.weight", { 1, 64 }))
  end)
end)
