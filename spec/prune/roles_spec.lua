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
      layer1.fc1.weight]]):gmatch("%S+") do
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

  it("is a router by its shape, whatever its name", function()
    local EXPERT = "layers.0.mlp.experts.7.w1.weight"
    for part in ("moe.gate_proj mlp.route_proj mlp.expert_selector experts.pick"):gmatch "%S+" do
      local name = "layers.0." .. part .. ".weight"
      assert.equal(ROUTER, beside_a_layer(name, { 8, 64 }, { experts = { [8] = true } }), name)
      assert.equal(ROUTER, role({}, EXPERT, { 32, 64 }, name, { 8, 64 }))
    end
    assert.equal(ROUTER, beside_a_layer("blk.0.ffn_gate_inp.weight", { 8, 64 }))
    assert.is_nil(role({}, EXPERT, { 8, 64 }))
  end)

  it("is read from a name with slashes too", function()
    assert.equal(HEAD, role({}, "params/lm_head/kernel", { 8, 10 }))
    assert.equal(ROUTER, role({}, "params/layers_0/router/kernel", { 8, 2 }))
    assert.is_nil(role({}, "params/layers_0/mlp/kernel", { 8, 32 }))
  end)

  it("is in doubt in a plain network, unless the matrix is known to feed another", function()
    local function inner(text)
      local tensors, found = {}, {}
      for name, shape in text:gmatch("(%S+) (%b{})") do
        tensors[#tensors + 1] = { name = name, shape = load("return " .. shape)() }
      end
      local role_of = roles.of(tensors, { experts = {}, outputs = {} })
      for _, tensor in ipairs(tensors) do
        found[#found + 1] = #tensor.shape == 2 and not role_of[tensor.name] and tensor.name or nil
      end
      return table.concat(found, " ")
    end
    for text, expected in pairs {
      ["conv2.weight {20,10,5,5} fc1.weight {50,320} fc2.weight {10,50}"] = "fc1.weight",
      ["conv1.weight {6,1,5,5} fc.weight {10,400}"] = "",
      ["conv1.weight {6,1,5} fc.weight {10,400} fc.bias {10}"] = "",
      ["net.0.weight {64,32} net.2.weight {64,64} net.10.weight {32,64}"] =
        "net.0.weight net.2.weight",
      ["0.linear.weight {64,32} 2.linear.weight {10,64}"] = "0.linear.weight",
      ["hidden.weight {64,32} out.weight {10,64}"] = "hidden.weight",
      ["down.weight {8,64} up.weight {64,8}"] = "",
      ["linear/w {32,64} linear_1/w {64,10}"] = "linear/w",
      ["encoder.weight {1000,64} rnn.weight_ih_l0 {256,64} decoder.weight {1000,64}"] =
        "rnn.weight_ih_l0",
      ["a.weight {2,4} b.weight {2,4}"] = "a.weight b.weight",
    } do
      assert.equal(expected, inner(text), text)
    end
  end)

  it("is in doubt where a number counts single layers and not blocks", function()
    for name in ("0.tok 2.out net.2 sequential.5.final_linear layers.5.out"):gmatch "%S+" do
      assert.equal("outside the numbered blocks", beside_a_layer(name .. ".weight"), name)
    end
    assert.is_nil(beside_a_layer("sequential.2.attention.dense.weight"))
    assert.is_nil(beside_a_layer("1.layers.0.linear1.weight"))
  end)

  it("is a head if it has a score for each token or label", function()
    local sizes = { outputs = { [10] = true } }
    assert.equal(HEAD, role(sizes, "fc2.weight", { 10, 8 }))
    assert.equal(HEAD, beside_a_layer("layers.0.exit.weight", { 10, 8 }, sizes))
    assert.is_nil(beside_a_layer("layers.0.mlp.up.weight", { 10, 8 }, sizes))
  end)

  it("is in doubt outside the blocks, without a layer's name, or with few rows", function()
    assert.equal("outside the numbered blocks",
      role({}, "layer1.0.conv1.weight", { 8, 8, 3, 3 }, "layer1.0.conv2.weight", { 8, 8, 3, 3 },
        "fc.weight", { 10, 8 }))
    assert.equal("outside the numbered blocks", beside_a_layer("projector.0.weight"))
    assert.equal("not named as a layer's weight", beside_a_layer("layers.0.attn.time_decay"))
    assert.equal("very narrow", beside_a_layer("layers.0.confidence.weight", { 1, 64 }))
    assert.equal("very narrow", beside_a_layer("layers.0.mlp.pick_proj.weight", { 2, 64 }))
    assert.is_nil(role({}, "h.0.mlp.up.weight", { 64, 2 }, "h.0.mlp.down.weight", { 2, 64 }))
  end)
end)
