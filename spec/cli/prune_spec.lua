local command = require "spec.support.prune_command"
local support = require "spec.support"
local tensor_files = require "spec.support.tensor_files"

local tensor, mask, rising = tensor_files.tensor, tensor_files.mask, command.rising
local one_file, sharded, write_index = command.one_file, command.sharded, command.write_index
local prune, pruned, assert_refused = command.prune, command.pruned, command.assert_refused
local names, DEVICE = command.names, command.DEVICE

describe("gpumem prune", function()
  local model = one_file({
    { name = "steps", dtype = "U8", shape = { 1, 3 }, data = "abc" },
    tensor("model.embed_tokens.weight", { 4, 8 }),
    tensor("model.layers.0.mlp.up_proj.weight", { 2, 8 }, rising),
    tensor("model.layers.0.mlp.up_proj.bias", { 1, 8 }),
    tensor("model.layers.0.input_layernorm.weight", { 8 }),
    {
      name = "model.layers.1.attn.q_proj.weight", dtype = "BF16", shape = { 1, 4 },
      data = string.pack("<I2I2I2I2", 0x4080, 0xBF80, 0xC040, 0x4000),
    },
    { name = "position_ids", dtype = "I16", shape = { 1, 2 }, data = "wxyz" },
    tensor("model.layers.0.layer_scale", { 2, 4 }),
    tensor("conv.weight", { 2, 2, 4 }),
    tensor("lm_head.weight", { 4, 8 }),
  }, { format = "pt", origin = "a spec" })
  local UP, QUERY = "model.layers.0.mlp.up_proj.weight", "model.layers.1.attn.q_proj.weight"

  it("prunes the layers, and keeps the header and every other byte", function()
    local result, output = pruned(model)
    local before, old_header = tensor_files.read(model)
    local after, new_header = tensor_files.read(output)
    assert.equal(old_header, new_header)
    assert.same({ UP, QUERY }, names(result.tensors))
    assert.same({ 0.5, 8 }, { result.tensors[1].sparsity, #result.skipped })
    assert.equal(("\0"):rep(32) .. before[UP].data:sub(33), after[UP].data)
    assert.equal("1010", mask(after[QUERY]))
    for _, skipped in ipairs(result.skipped) do
      assert.equal(before[skipped.name].data, after[skipped.name].data)
    end
    assert.equal(6, #result.assertions)
    assert.is_true(result.assertions[3].value > 0)
  end)

  it("leaves the output head dense under 2:4", function()
    local after = tensor_files.read(select(2, pruned(model, "--pattern", "2:4")))
    assert.equal(("0011"):rep(4), mask(after[UP]))
    assert.equal(("1"):rep(32), mask(after["lm_head.weight"]))
  end)

  it("ends with a table, and says that the file does not shrink", function()
    local run = prune(model, support.temp_path(), "--sparsity", "25%", "--exclude", "typo")
    assert.same({ 0, "" }, { run.status, run.stderr })
    assert.matches("up_proj.weight +f32 +2 x 8 +out%-in +25.00%% +0.142\n", run.stdout)
    assert.matches("\nlm_head.weight +1 +embedding or head\n", run.stdout)
    assert.not_matches("Assertion", run.stdout)
    assert.matches("magnitude pruning at 50% usually ruins a language model", run.stdout, 1, true)
    assert.matches("--exclude 'typo' matches no tensor", run.stdout, 1, true)
    assert.matches("zeros do not shrink the file", run.stdout)
  end)

  it("takes patterns, and prunes the head only when a pattern means nothing else", function()
    assert.same({ UP }, names(pruned(model, "--include", "^model.*weight$", "--exclude",
      "layers.?.attn").tensors))
    assert.same({ QUERY, "lm_head.weight" },
      names(pruned(model, "--include", "lm_head", "--include", "q_proj").tensors))
  end)

  it("prunes a convolution as [out, the rest], and only when a pattern asks for it", function()
    local input = one_file {
      tensor("block.conv.weight", { 2, 2, 2, 2 }, rising), tensor("block.attn.weight", { 2, 4 }),
      tensor("patch_embed.conv.weight", { 1, 1, 4 }), tensor("block.A_log", { 2, 4 }),
    }
    local result = pruned(input, "--include", "block")
    assert.same({ "block.attn.weight" }, names(result.tensors))
    assert.matches("1 tensor of more than two dimensions stayed dense", result.notes[1])
    local asked, output = pruned(input, "--include", "*", "--include", "conv", "--pattern", "2:8",
      "--layout", "in-out", "--exclude", "attn")
    assert.same({ "block.conv.weight" }, names(asked.tensors))
    assert.same({ 2, 2, 2, 2 }, asked.tensors[1].shape)
    assert.equal(("00000011"):rep(2), mask(tensor_files.read(output)["block.conv.weight"]))
  end)

  it("prunes stacked experts only where their layout does not matter", function()
    local input = one_file { tensor("experts.up", { 2, 1, 4 }, rising) }
    assert_refused("an --include that matches no matrix asks for them", input)
    assert_refused("'experts.up' is a stack of", input, "--include", "up", "--pattern", "2:4")
    local _, output = pruned(input, "--include", "experts")
    assert.equal("00001111", mask(tensor_files.read(output)["experts.up"]))
  end)

  it("refuses a tensor of more than 2^31 weights by its header", function()
    local path, bytes = support.temp_path(), 2 * 32769 * 65536
    local header = '{"w":{"dtype":"F16","shape":[32769,65536],"data_offsets":[0,' .. bytes .. "]}}"
    local file = assert(io.open(path, "wb"))
    assert(file:write(string.pack("<s8", header)):seek("cur", bytes - 1)) -- a hole takes no space
    assert(file:write("\0"):close())
    assert_refused("tensor 'w' has more than 2^31 weights", path)
    os.remove(path)
  end)

  it("says when the tensors had more zeros than it was asked for", function()
    local _, sparse = pruned(one_file { tensor("w", { 2, 4 }, rising) }, "--sparsity", "0.75")
    local result = pruned(sparse, "--sparsity", "0.25")
    assert.same({ 2, 6 }, { result.tensors[1].pruned, result.tensors[1].zeros })
    assert.matches("75.00% zero", result.notes[1], 1, true)
  end)

  it("takes a config under its flags, and says what in it has no effect", function()
    if not pcall(require, "lyaml") then
      support.skip(pending, "tool", "lyaml is not installed")
    end
    local config = support.temp_file("prune.yaml", "skip_embed_layers: false\nfine_tune_steps: 5\n"
      .. "schedule: { type: cubic, end_step: 9, final_sparsity: 0.25 }")
    local result = pruned(model, "--config", config)
    assert.same({ 4, 0.25 }, { #result.tensors, result.sparsity })
    assert.matches("fine_tune_steps has no effect", result.notes[1])
    assert.equal(0.75, pruned(model, "--config", config, "--sparsity", "0.75").sparsity)
  end)

  it("takes N:M with any schedule, and still judges the schedule", function()
    local function config(schedule)
      return support.temp_file("a.json", ('{"pattern": "2:4", "schedule": %s}'):format(schedule))
    end
    for _, name in ipairs { "gradual", "cubic" } do
      local result, output = pruned(model, "--config",
        config(('{"type": "%s", "end_step": 9, "final_sparsity": 0.8}'):format(name)))
      assert.equal(("0011"):rep(4), mask(tensor_files.read(output)[UP]))
      assert.matches("the pattern 2:4 was applied at once", result.notes[1])
    end
    assert_refused("schedule.end_step", model, "--config", config '{"type": "cubic"}')
  end)

  it("gives each tensor's relative error", function()
    local result = pruned(model)
    assert.near(math.sqrt(204 / 1496), result.tensors[1].relative_error, 1e-12)
    assert.near(math.sqrt(5 / 30), result.tensors[2].relative_error, 1e-12)
    assert.equal(0, pruned(one_file { tensor("w", { 2, 2 }, load "return 0") }).tensors[1]
      .relative_error)
    -- Halves of 1 and 2, in more than one piece.
    local data = ("\0\x3C"):rep(3 << 19) .. ("\0\x40"):rep(3 << 19)
    local large = one_file { { name = "w", dtype = "F16", shape = { 3072, 1024 }, data = data } }
    assert.near(math.sqrt(1 / 5), pruned(large, "--device", "cpu").tensors[1].relative_error, 1e-12)
  end)

  it("keeps the names of tensors and files from steering the terminal", function()
    local input = sharded(tensor("b.weight", { 2, 4 }))
    tensor_files.write(input .. "/one.safetensors", {
      tensor("a.weight", { 2, 4 }), tensor("\27[2K.fc", { 2, 4 }), tensor("\27[2K.embed", { 2, 4 }),
    })
    support.write_file(input .. "/\27[2K.bin", "")
    local output = support.temp_path() .. "\27[2K"
    local run = prune(input, output)
    assert.equal(4, select(2, run.stdout:gsub("\\x1b%[2K", "")))
    assert.not_matches("\27", run.stdout .. run.stderr .. prune(input, output).stderr)
  end)

  it("leaves a layer dense that the calibration did not reach", function()
    local input = one_file { tensor("v", { 1, 4 }), tensor("w", { 1, 4 }) }
    local result = pruned(input, "--method", "wanda", "--calibration",
      one_file { tensor("v.activations", { 0, 4 }), tensor("w.activations", { 2, 4 }) })
    assert.same({ { name = "v", shape = { 1, 4 }, reason = "not reached by the calibration" } },
      result.skipped)
  end)

  it("takes calibration in each of its forms", function()
    local input, norms = one_file { tensor("w", { 1, 4 }, rising) }, { 100, 100, 1, 1 }
    local function diagonal(i)
      return i % 5 == 1 and norms[i // 5 + 1] or 0
    end
    for _, case in ipairs {
      { "wanda", tensor("w.activations", { 4, 4 }, diagonal) },
      { "wanda", { name = "w.gram_diagonal", dtype = "F32", shape = { 4 },
        data = string.pack("<ffff", table.unpack(norms)) } },
      { "sparsegpt", tensor("w.gram", { 4, 4 }, diagonal) },
    } do
      if case[1] == "sparsegpt" then
        require("spec.prune.support").need_openblas(pending)
      end
      local _, output = pruned(input, "--method", case[1], "--calibration", one_file { case[2] })
      assert.equal("1100", mask(tensor_files.read(output).w))
    end
  end)

  it("writes a sharded model as a folder, with its other files but no other weights", function()
    local input = sharded()
    for _, name in ipairs { "config.json", "pytorch_model.bin", ".hidden" } do
      support.write_file(input .. "/" .. name, "{}")
    end
    local result, output = pruned(input)
    local expected = {
      "config.json", "model.safetensors.index.json", "one.safetensors", "two.safetensors",
    }
    assert.same(expected, tensor_files.list(output))
    assert.same({ "out" }, tensor_files.list(output .. "/.."))
    assert.matches("pytorch_model.bin", result.notes[1])
    assert.equal("00001111", mask(tensor_files.read(output .. "/one.safetensors")["a.weight"]))

    local empty = tensor_files.folder()
    assert.equal(0, prune(input .. "/" .. expected[2], empty .. "/").status)
    assert.same(expected, tensor_files.list(empty))
    for i, name in ipairs(expected) do
      assert.equal(support.read_file((i <= 2 and input or output) .. "/" .. name),
        support.read_file(empty .. "/" .. name))
    end
  end)

  it("holds one tensor on the device, however many the model has", function()
    local tensors = {}
    for i = 1, 6 do
      tensors[i] = tensor("w" .. i, { 4, 4 })
    end
    tensors[7] = { name = "wte.weight", dtype = "F32", shape = { 1024, 3072 } }
    tensors[7].data = ("\0"):rep(12 << 20)
    assert.equal(pruned(one_file { tensors[1] }).assertions[3].value,
      pruned(one_file(tensors)).assertions[3].value)
  end)

  it("warns of a violated assertion, and fails on it under --assert", function()
    local function run(...)
      return support.lua(([[
        local golden = require "gpumem.golden"
        local assertions = golden.performance_assertions()
        assertions[3].max_value = 1
        golden.performance_assertions = function() return assertions end
        os.exit(require("gpumem.cli").main { "prune", %q, %q, "--device", %q, %s })
      ]]):format(model, support.temp_path(), DEVICE, ... or ""))
    end
    local warned, failed = run(), run('"--assert"')
    assert.same({ 0, 1 }, { warned.status, failed.status })
    assert.matches("pruning_memory_budget[^\n]*WARNING", warned.stdout)
    assert.matches("pruning_memory_budget[^\n]*FAILED", failed.stdout)
  end)

  it("never replaces an input, or a folder that holds anything", function()
    local link, before = support.temp_path(), support.read_file(model)
    local config, folder = support.temp_file("config.json", "{}"), sharded()
    assert(os.execute(support.command("ln", "-s", model, link)))
    for _, case in ipairs {
      { model, model }, { model, link }, { model, config }, { folder, folder .. "/." },
      { model:match("^.*/"), model }, { folder, model:match("^.*/"), "not an empty folder" },
      { folder, support.temp_path("a.safetensors"), "must be a folder" },
    } do
      local run = prune(case[1], case[2], "--config", config)
      assert.equal(2, run.status)
      assert.matches(case[3] or "would replace the input", run.stderr)
    end
    assert.equal(before, support.read_file(model))
  end)

  it("leaves an older output as it was when the disk is full", function()
    local folder = tensor_files.folder()
    support.write_file(folder .. "/out", "old")
    -- Not on a GPU, whose driver has files of its own, and would be killed for their size.
    local run = support.shell("ulimit -f 8; " .. support.command(support.interpreter,
      support.prefix .. "/bin/gpumem", "prune", one_file { tensor("w", { 1, 4 }),
        tensor("bias", { 4096 }) }, folder .. "/out", "--device", "sim"))
    assert.not_equal(0, run.status)
    assert.matches("File too large", run.stderr)
    assert.same({ { "out" }, "old" },
      { tensor_files.list(folder), support.read_file(folder .. "/out") })
  end)

  describe("names the fault, and writes nothing, for", function()
    it("bad settings", function()
      assert_refused("'methd'", model, "--config", support.temp_file("a.json", '{"methd": 1}'))
      assert_refused("pattern.n must be", model, "--pattern", "5:4")
      assert_refused("--sparsity", model, "--sparsity", "50")
      assert_refused("not '0,5'", model, "--sparsity", "0,5")
      assert_refused("--layout must be", model, "--layout", "sideways")
      assert_refused("does not go with", model, "--sparsity", "0.7", "--pattern", "2:4")
      assert_refused(QUERY .. "' has 4 inputs", model, "--pattern", "4:8")
      assert_refused("'typo' matches no tensor", model, "--include", "typo")
      assert_refused("nothing to prune", model, "--exclude", "*")
    end)

    it("a truncated or missing model", function()
      assert_refused("truncated: tensor 'lm_head.weight'",
        support.temp_file("cut", support.read_file(model):sub(1, -2)))
      assert_refused("has no safetensors file", tensor_files.folder())
    end)

    it("an index that leaves its folder or disagrees with its shards", function()
      local input = sharded()
      for text, shard in pairs {
        ["'b.weight' in '../"] = "../" .. input:match("[^/]*$") .. "/two.safetensors",
        ["'b.weight' in '/"] = input .. "/two.safetensors",
        ["'b.weight' in one.safetensors, which lacks it"] = "one.safetensors",
        ["three.safetensors: No such file"] = "three.safetensors",
      } do
        write_index(input, { ["a.weight"] = "one.safetensors", ["b.weight"] = shard })
        assert_refused(text, input)
      end
      assert_refused("'a.weight' is in both", sharded(tensor("a.weight", { 2, 4 })))
    end)

    it("a NaN or an infinity in the last shard", function()
      for _, value in ipairs { 0 / 0, -math.huge } do
        assert_refused("tensor 'b.weight'", sharded(tensor("b.weight", { 2, 4 }, function(i)
          return i == 7 and value or i
        end)))
      end
    end)

    it("calibration that is missing, misshapen, all zero or has a NaN", function()
      local input = one_file { tensor("w", { 2, 4 }) }
      assert_refused("needs --calibration", input, "--method", "wanda")
      for _, case in ipairs {
        { "wanda", tensor("other.gram", { 4, 4 }) },
        { "sparse_gpt", tensor("w.gram_diagonal", { 4 }, rising) },
        { "wanda", tensor("w.activations", { 4, 2 }) },
        { "sparse_gpt", tensor("w.activations", { 3, 4 }, load("return 0")) },
        { "wanda", tensor("w.activations", { 3, 4 }, load("return ... == 6 and 0 / 0 or 1")) },
      } do
        assert_refused("tensor 'w'", input, "--method", case[1], "--calibration",
          one_file { case[2] })
      end
    end)
  end)
end)
