-- examples/gpt2 on a tiny random model, against plain Lua that keeps no cache.

local gpumem = require "gpumem"
local helpers = require "spec.kernel.helpers"
local safetensors = require "gpumem.safetensors"
local support = require "spec.support"

local WIDTH, HEADS, LAYERS, POSITIONS = 12, 3, 2, 16
local VOCABULARY = [[{"a": 0, "b": 1, "\u0120": 2, "ab": 3, "Ġab": 4, "'": 5, "s": 6, "'s": 7,
  "\"": 8, "1": 9, "b1": 10, "Ã": 11, "©": 12, "Ã©": 13, "Ċ": 14, "\\": 15, "<|endoftext|>": 16}]]
local MERGES = "#version: 0.2\nb 1\na b\nĠ ab\n' s\nÃ ©\n"
local TOKENS = 17

local function random_model()
  math.randomseed(5)
  local model = {}
  local function add(name, rows, columns)
    local matrix = {}
    for i = 1, rows or 1 do
      matrix[i] = {}
      for j = 1, columns do
        matrix[i][j] = math.random(-64, 64) / (name:find("bias") and 1024 or 64) -- exact in f16
      end
    end
    model[name] = rows and matrix or matrix[1]
  end
  local function layer(name, inputs, outputs)
    add(name .. ".weight", inputs, outputs)
    add(name .. ".bias", nil, outputs)
  end
  add("wte.weight", TOKENS, WIDTH)
  add("wpe.weight", POSITIONS, WIDTH)
  layer("ln_f", nil, WIDTH)
  for i = 0, LAYERS - 1 do
    local h = "h." .. i
    layer(h .. ".ln_1", nil, WIDTH)
    layer(h .. ".ln_2", nil, WIDTH)
    layer(h .. ".attn.c_attn", WIDTH, 3 * WIDTH)
    layer(h .. ".attn.c_proj", WIDTH, WIDTH)
    layer(h .. ".mlp.c_fc", WIDTH, 4 * WIDTH)
    layer(h .. ".mlp.c_proj", 4 * WIDTH, WIDTH)
  end
  return model
end

local function list(count, fn)
  local values = {}
  for i = 1, count do
    values[i] = fn(i)
  end
  return values
end

local function sum(count, fn)
  local total = 0
  for i = 1, count do
    total = total + fn(i)
  end
  return total
end

local function plus(x, y)
  return list(#x, function(i) return x[i] + y[i] end)
end

-- What the last of `rows` attends to, where each holds a query, a key and a value.
local function attend(rows, last)
  local size = WIDTH // HEADS
  return list(WIDTH, function(column)
    local head = (column - 1) // size * size
    local shares = list(last, function(t)
      return math.exp(sum(size, function(i)
        return rows[last][head + i] * rows[t][WIDTH + head + i]
      end) / math.sqrt(size))
    end)
    return sum(last, function(t) return shares[t] * rows[t][2 * WIDTH + column] end)
      / sum(last, function(t) return shares[t] end)
  end)
end

local function likeliest(model, ids)
  local function norm(x, name)
    local mean = sum(#x, function(i) return x[i] end) / #x
    local deviation = math.sqrt(sum(#x, function(i) return (x[i] - mean) ^ 2 end) / #x + 1e-5)
    return plus(model[name .. ".bias"],
      list(#x, function(i) return (x[i] - mean) / deviation * model[name .. ".weight"][i] end))
  end
  local function linear(x, name)
    local w, bias = model[name .. ".weight"], model[name .. ".bias"]
    return list(#bias, function(j)
      return bias[j] + sum(#x, function(i) return x[i] * w[i][j] end)
    end)
  end
  local words = model["wte.weight"]
  local xs = list(#ids, function(t) return plus(words[ids[t] + 1], model["wpe.weight"][t]) end)
  for layer = 0, LAYERS - 1 do
    local h = "h." .. layer
    local rows = list(#xs, function(t)
      return linear(norm(xs[t], h .. ".ln_1"), h .. ".attn.c_attn")
    end)
    xs = list(#xs, function(t)
      local x = plus(xs[t], linear(attend(rows, t), h .. ".attn.c_proj"))
      local u = linear(norm(x, h .. ".ln_2"), h .. ".mlp.c_fc")
      return plus(x, linear(list(#u, function(i)
        return u[i] / (1 + math.exp(-math.sqrt(8 / math.pi) * (u[i] + 0.044715 * u[i] ^ 3)))
      end), h .. ".mlp.c_proj"))
    end)
  end
  local x = norm(xs[#xs], "ln_f")
  local scores = list(TOKENS, function(id)
    return sum(WIDTH, function(i) return x[i] * words[id][i] end)
  end)
  local order = list(TOKENS, function(id) return id end)
  table.sort(order, function(a, b) return scores[a] > scores[b] end)
  assert(scores[order[1]] - scores[order[2]] > 1e-3, "rounding could change the winner")
  return order[1] - 1
end

local function save(model)
  local folder = support.temp_path("gpt2")
  assert(os.execute(support.command("mkdir", "-p", folder)))
  local exec <close> = assert(gpumem.executor(assert(gpumem.simulator())))
  local tensors = {}
  for name, values in pairs(model) do
    tensors["transformer." .. name] =
      assert(exec:upload(values, { dtype = name == "wpe.weight" and "f16" or "f32" }))
  end
  assert(safetensors.save(folder .. "/model.safetensors", tensors))
  support.write_file(folder .. "/vocab.json", VOCABULARY)
  support.write_file(folder .. "/merges.txt", MERGES)
  support.write_file(folder .. "/config.json", ([[{"activation_function": "gelu_new", "n_head": %d,
    "n_layer": %d, "n_positions": %d, "layer_norm_epsilon": 1e-05}]]):format(HEADS, LAYERS,
    POSITIONS))
  return folder
end

local function generate(...)
  return support.shell("GPUMEM_DEVICE=${GPUMEM_DEVICE:-sim} "
    .. support.command(support.interpreter, "examples/gpt2/generate.lua", ...))
end

describe("the GPT-2 example", function()
  it("splits words before it merges their bytes", function()
    local encode, decode = dofile("examples/gpt2/tokenizer.lua")(VOCABULARY, MERGES)
    local text = "ab1  ab's\"\\é<|endoftext|>\n "
    local ids = encode(text)
    assert.same({ 3, 9, 2, 4, 7, 8, 15, 13, 16, 14, 2 }, ids)
    assert.equal(text, table.concat(list(#ids, function(i) return decode(ids[i]) end)))
  end)

  it("gives the tokens of the reference, with no finding", function()
    helpers.need_nvrtc(pending)
    local model, ids, seen = random_model(), { 3, 4, 7, 9 }, {}
    for _ = 1, 10 do
      ids[#ids + 1] = likeliest(model, ids)
      seen[ids[#ids]] = true
    end
    assert(sum(TOKENS, function(id) return seen[id - 1] and 1 or 0 end) >= 4, "a dull model")
    local folder = save(model)
    local run = generate(folder, "ab ab's1", "10")
    assert.same({ 0, "" }, { run.status, run.stderr })
    assert.equal(table.concat(ids, " "), run.stdout:match("ids: ([%d ]+)"))
    assert.matches("exceed the model's positions", generate(folder, "ab", "16").stderr)
    assert.equal(2, generate(folder).status)
  end)
end)
