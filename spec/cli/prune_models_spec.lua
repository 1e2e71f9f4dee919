local command = require "spec.support.prune_command"
local support = require "spec.support"
local tensor_files = require "spec.support.tensor_files"

local tensor, mask, rising = tensor_files.tensor, tensor_files.mask, command.rising
local one_file, beside, sharded = command.one_file, command.beside, command.sharded
local pruned, names, assert_refused = command.pruned, command.names, command.assert_refused

local LAYER = "layers.0.attn.q_proj.weight"

local function packed(name, dtype)
  local data = ("a"):rep(dtype == "I32" and 16 or 4)
  return { name = name, dtype = dtype, shape = { 2, 2 }, data = data }
end

local function shell(folder, script)
  assert(os.execute(("cd %s && %s"):format(support.quote(folder), script)))
end

local function tree(folder)
  return support.shell(("cd %s && find . -mindepth 1 | LC_ALL=C sort | cut -c 3- | xargs"):format(
    support.quote(folder))).stdout
end

describe("gpumem prune", function()
  it("lists the routers and what is in doubt, and prunes them only when asked to", function()
    local input = one_file {
      tensor(LAYER, { 4, 4 }), tensor("layers.0.mlp.gate.weight", { 2, 4 }),
      tensor("layers.1.mlp.gate.weight", { 2, 4 }), tensor("projector.weight", { 4, 4 }),
    }
    local shown = command.prune(input, support.temp_path()).stdout
    assert.matches("\nlayers.%*.mlp.gate.weight +2 +router\n", shown)
    assert.matches("\nprojector.weight +1 +outside the numbered blocks\n", shown)
    assert.same({ LAYER }, names(pruned(input, "--include", "weight").tensors))
    assert.equal(3, #pruned(input, "--include", "gate", "--include", "projector").tensors)
  end)

  it("finds heads and routers by the sizes in config.json", function()
    local input = one_file {
      tensor("a.weight", { 6, 4 }), tensor("b.weight", { 2, 4 }), tensor("c.weight", { 3, 4 }),
      tensor("d.weight", { 5, 4 }),
    }
    beside(input, "config.json", [[{ "id2label": { "0": "no", "1": "yes" }, "limit": Infinity,
      "text_config": { "num_local_experts": 3, "vocab_size": 5 }, "quantization_config": null }]])
    assert.same({ "a.weight" }, names(pruned(input).tensors))
    beside(input, "config.json", '{ "vocab_size": 5, ')
    assert_refused("config.json is no complete JSON object", input)
  end)

  it("does not prune a ResNet's classifier in place of its convolutions", function()
    local input = one_file {
      tensor("layer1.0.conv1.weight", { 2, 2, 2, 2 }), tensor("fc.weight", { 3, 2 }),
    }
    assert_refused("nothing to prune", input)
    assert.same({ "layer1.0.conv1.weight" }, names(pruned(input, "--include", "*").tensors))
  end)

  it("refuses a quantized model, by its tensors or by the files beside them", function()
    for _, tensors in ipairs {
      { packed("a.weight", "F8_E4M3") }, { packed("a.weight", "I8") }, { packed("a.W_q", "U8") },
      { packed("a.qweight", "I32") }, { packed("a.weight._data._data", "U8") },
      { packed("experts.down_proj_blocks", "U8") }, { packed("a.codes", "I8") },
      { packed("mlp.w1", "I8"), tensor("mlp.w1_s", { 2 }) }, { packed("mlp.w1", "I8") },
      { packed("a.B", "I32"), tensor("a.scales", { 2 }) },
      { tensor("a.weight", { 4, 1 }), tensor("a.weight.absmax", { 1 }) },
    } do
      table.insert(tensors, tensor(LAYER, { 4, 4 }))
      assert_refused("the model is quantized", one_file(tensors), "--include", "q_proj")
    end
    for name, text in pairs {
      ["config.json"] = '{ "text_config": { "quantization_config": { "bits": 4 } } }',
      ["quantize_config.json"] = "{}",
    } do
      local input = one_file { tensor(LAYER, { 4, 4 }) }
      beside(input, name, text)
      assert_refused("the model is quantized", input)
    end
  end)

  it("reads any value of a quantization key in config.json, unless it switches that off", function()
    local input = one_file { tensor(LAYER, { 4, 4 }), packed("attn.position_index", "I32") }
    for _, text in ipairs { '"quantization": "int8"', '"quantization": 4', '"quantized": true' } do
      beside(input, "config.json", "{" .. text .. "}")
      assert_refused("the model is quantized", input)
    end
    for _, value in ipairs { "null", "false", "{}", '"none"', '""' } do
      beside(input, "config.json", '{ "quantization": ' .. value .. ', "a": 1 }')
      assert.equal(1, #pruned(input).tensors)
    end
  end)

  describe("under 2:4", function()
    local NAME, BY_ROWS, BY_COLUMNS = "h.0.attn.c_proj.weight", ("0011"):rep(4), "0000000011111111"
    local SQUARE = tensor(NAME, { 4, 4 }, rising)

    local function layout_of(...)
      return pruned(...).tensors[1].layout
    end

    local function mask_of(input, ...)
      return mask(tensor_files.read(select(2, pruned(input, "--pattern", "2:4", ...)))[NAME])
    end

    it("groups along the inputs by config.json, or by the flag", function()
      local input = one_file { SQUARE }
      assert.equal(BY_COLUMNS, mask_of(input, "--layout", "in-out"))
      beside(input, "config.json", '{ "model_type": "gpt2" }')
      assert.equal(BY_COLUMNS, mask_of(input))
      assert.equal(BY_ROWS, mask_of(input, "--layout", "out-in"))
      beside(input, "config.json", '{ "model_type": "gpt_bigcode" }')
      assert.equal(BY_ROWS, mask_of(input))
    end)

    it("tells the layout from a bias, or from the hidden size", function()
      for expected, shape in pairs { [BY_COLUMNS] = { 4, 12 }, [BY_ROWS] = { 12, 4 } } do
        local wide = tensor("h.1.attn.c_attn.weight", shape)
        local bias = tensor("h.1.attn.c_attn.bias", { 12 })
        assert.equal(expected, mask_of(one_file { SQUARE, wide, bias }))
        local input = one_file { SQUARE, wide }
        beside(input, "config.json", '{ "model_type": "novel", "n_embd": 4 }')
        assert.equal(expected, mask_of(input))
      end
    end)

    it("takes PyTorch's layout only if config.json and the shapes leave no doubt", function()
      local function model(model_type, name, shape)
        local input = one_file { tensor(LAYER, { 4, 4 }), tensor("layers.0." .. name, shape) }
        beside(input, "config.json", ('{"model_type": "%s", "hidden_size": 4}'):format(model_type))
        return input, "--pattern", "2:4"
      end
      assert_refused("give --layout", model("mystery", "attn.qkv.weight", { 4, 12 }))
      assert_refused("give --layout", model("mystery", "attn.other.weight", { 4, 12 }))
      assert_refused("give --layout", model("llama", "mlp.up_proj.weight", { 4, 16 }))
      assert.equal("out-in", layout_of(model("mystery", "attn.qkv.weight", { 12, 4 })))
      assert.equal("out-in", layout_of(model("llama", "attn.o_proj.weight", { 4, 4 })))
    end)

    it("tells Haiku's layout from its bias, and refuses it without one", function()
      local weight, bias = tensor("linear/w", { 4, 8 }), tensor("linear/b", { 8 })
      assert.equal("in-out", layout_of(one_file { weight, bias }, "--pattern", "2:4"))
      assert_refused("give --layout", one_file { weight }, "--pattern", "2:4")
    end)

    it("refuses an unknown layout, which unstructured magnitude pruning does not need", function()
      for text, tensors in pairs {
        ["give --layout"] = { SQUARE },
        ["'dense.kernel' is [out, in] or"] = { tensor("dense.kernel", { 4, 4 }) },
        ["is a stack of experts"] = { tensor("moe.input_linear.weight", { 2, 4, 4 }) },
        ["plain convolution"] = { tensor("up.weight", { 4, 2, 2, 2 }), tensor("up.bias", { 2 }) },
      } do
        local input = one_file(tensors)
        assert_refused(text, input, "--pattern", "2:4", "--include", "*")
        assert.equal("unknown", pruned(input, "--include", "*").tensors[1].layout)
      end
    end)
  end)

  it("copies subfolders, but no other copies of the weights and no endless link", function()
    local input = sharded()
    shell(input, [[mkdir -p 1_Pooling 2_Dense/deep 3_Normalize onnx .git out && mv two.* 2_Dense &&
      echo {} > 1_Pooling/config.json && touch 2_Dense/deep/pytorch_model.bin onnx/model.onnx &&
      ln -s .. up && ln -s .. 1_Pooling/back && ln -s 1_Pooling same && mkfifo pipe]])
    command.write_index(input,
      { ["a.weight"] = "one.safetensors", ["b.weight"] = "2_Dense/two.safetensors" })
    local run = command.prune(input, input .. "/out")
    assert.equal("1_Pooling 1_Pooling/config.json 2_Dense 2_Dense/deep "
      .. "2_Dense/deep/pytorch_model.bin 2_Dense/two.safetensors 3_Normalize "
      .. "model.safetensors.index.json one.safetensors onnx same same/config.json\n",
      tree(input .. "/out"))
    assert.equal("{}\n", support.read_file(input .. "/out/1_Pooling/config.json"))
    assert.matches("1_Pooling/back, onnx/model.onnx, pipe, same/back, up.", run.stdout, 1, true)
    assert.matches("dense: 2_Dense/deep/pytorch_model.bin.", run.stdout, 1, true)
  end)

  it("copies other files of tensors, and names them", function()
    local input = sharded()
    shell(input, [[mkdir original && touch voices.npz spk_emb.pt training_args.bin tf_model.h5 \
      pytorch_model-00001-of-00002.bin model.fp16.safetensors original/model.safetensors]])
    local result, output = pruned(input)
    assert.equal("model.safetensors.index.json one.safetensors original original/model.safetensors "
      .. "spk_emb.pt training_args.bin two.safetensors voices.npz\n", tree(output))
    assert.matches("dense: original/model.safetensors, spk_emb.pt, training_args.bin, voices.npz",
      result.notes[2], 1, true)
  end)

  it("takes an index that names a tied tensor which no shard holds", function()
    local input = sharded()
    command.write_index(input,
      { ["a.weight"] = "one.safetensors", ["lm_head.weight"] = "one.safetensors" })
    assert.matches("taken to be tied: lm_head.weight", pruned(input).notes[1])
  end)

  describe("with more shards than it may open", function()
    local function run(output, last_value)
      local input, map = tensor_files.folder(), {}
      for i = 100, 199 do
        map["w" .. i] = ("%d/shard.safetensors"):format(i)
        assert(require("gpumem")._internal.files.make_folder(input .. "/" .. i))
        tensor_files.write(input .. "/" .. map["w" .. i], { tensor("w" .. i, { 1, 2 }, function(at)
          return i == 199 and last_value or at
        end) })
      end
      command.write_index(input, map)
      return support.shell("ulimit -n 32; " .. support.command(support.interpreter,
        support.prefix .. "/bin/gpumem", "prune", input, output, "--device", "cpu"))
    end

    it("prunes them all", function()
      local output = tensor_files.folder()
      assert.equal("", run(output).stderr)
      assert.equal(101, #tensor_files.list(output))
      assert.equal("01", mask(tensor_files.read(output .. "/199/shard.safetensors").w199))
    end)

    it("leaves nothing behind if the last one is refused", function()
      local folder = tensor_files.folder()
      for _, output in ipairs { folder, folder .. "/new" } do
        assert.matches("tensor 'w199'", run(output, math.huge).stderr)
        assert.same({}, tensor_files.list(folder))
      end
    end)
  end)
end)
