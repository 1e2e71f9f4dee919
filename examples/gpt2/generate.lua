-- Continues a text with GPT-2, greedily and with a key-value cache. See docs/kernels.md.

local gpumem = require "gpumem"
local safetensors = require "gpumem.safetensors"

local here = arg[0]:match("^.*/") or "./"
local folder, prompt, count = arg[1], arg[2] or "", math.tointeger(tonumber(arg[3] or 20))
if prompt == "" or not utf8.len(prompt) or not count or count < 1 then
  io.stderr:write("usage: lua5.4 generate.lua FOLDER PROMPT [COUNT]\n")
  os.exit(2)
end

---@param path string
---@return string
local function read(path)
  local file <close> = assert(io.open(path, "rb"))
  return file:read("a")
end

local settings, config = read(folder .. "/config.json"), {}
for key, number in settings:gmatch('"([%w_]+)": ?([-+.e%d]+)') do config[key] = tonumber(number) end
assert(settings:find('"gelu_new"') and config.n_head, "config.json is not that of a GPT-2")
local encode, decode = dofile(here .. "tokenizer.lua")(read(folder .. "/vocab.json"),
  read(folder .. "/merges.txt"))
local ids = encode(prompt)
local length = #ids + count
assert(length <= config.n_positions, "the prompt and the new tokens exceed the model's positions")

local device = assert(gpumem.device())
local exec <close> = assert(gpumem.executor(device))
local module <close> = assert(device:compile(read(here .. "kernels.cu"),
  { kernels = { "linear<NONE>", "linear<GELU>" } }))
local file <close> = assert(safetensors.open(folder .. "/model.safetensors"))
local prefix = file:info("wte.weight") and "" or "transformer."

---@param make fun(key: string): any
---@return table<string, any> values Each is made at its first use.
local function lazy(make)
  return setmetatable({}, { __index = function(all, key) all[key] = make(key) return all[key] end })
end
local kernels = lazy(function(name) return assert(module:kernel(name)) end)
local weights = lazy(function(name)
  local weight = assert(file:load(exec, prefix .. name))
  weight = weight.dtype == "f32" and weight or assert(exec:cast(weight, "f32"))
  return name == "wte.weight" and assert(exec:permute(weight, { 2, 1 })) or weight
end)
local heads, width, vocabulary = config.n_head, table.unpack(weights["wte.weight"].shape)
assert(math.max(table.unpack(ids)) < vocabulary, "vocab.json is not this model's")
-- A partial view cannot initialize storage, so each cache starts as zeros.
local caches = lazy(function()
  local cache = assert(exec:storage { length, heads, width // heads })
  return assert(cache:fill(0)) and cache
end)

---@param x gpumem.Storage
---@param name string
---@return gpumem.Storage
local function normalize(x, name)
  local y = assert(exec:storage(x.shape))
  assert(exec:launch(kernels.layer_norm, { grid = { y = #x }, block = 32 }, x,
    weights[name .. ".weight"], weights[name .. ".bias"], y, width, config.layer_norm_epsilon))
  return y
end

---@param x gpumem.Storage
---@param name string
---@param activation "NONE"|"GELU"
---@param residual? gpumem.Storage
---@return gpumem.Storage
local function linear(x, name, activation, residual)
  local w, bias = weights[name .. ".weight"], name ~= "wte" and weights[name .. ".bias"] or nil
  local y = assert(exec:storage { #x, w.shape[2] })
  assert(exec:launch(kernels["linear<" .. activation .. ">"],
    { grid = { (w.shape[2] + 127) // 128, #x }, block = 128 }, x, w, bias, residual, y,
    table.unpack(w.shape)))
  return y
end

---Adds the new tokens' keys and values to the layer's cache, and attends to all of that.
---@param x gpumem.Storage The queries, keys and values of each new token, in one row.
---@param layer string
---@param past integer How many tokens the cache has.
---@return gpumem.Storage
local function attend(x, layer, past)
  local parts = assert(x:view { shape = { #x, 3, heads, width // heads } })
  parts = assert(exec:permute(parts, { 2, 1, 3, 4 }))
  local k, v, seen = caches[layer .. "k"], caches[layer .. "v"], past + #x
  assert(exec:copy(k:rows(past + 1, seen), assert(parts:rows(2, 2))))
  assert(exec:copy(v:rows(past + 1, seen), assert(parts:rows(3, 3))))
  local q = assert(parts:view { shape = { #x, heads, width // heads } })
  return (assert(exec:flash_attention(q, k:rows(1, seen), v:rows(1, seen),
    { causal = true, positions_first = true })))
end

---@param new integer[] The tokens that the caches do not have yet.
---@param past integer
---@return integer id The likeliest next token.
local function predict(new, past)
  local x = assert(exec:storage { #new, width })
  assert(exec:launch(kernels.embed, { grid = { (width + 127) // 128, #new }, block = 128 },
    assert(exec:upload(new, { dtype = "i32" })), weights["wte.weight"],
    weights["wpe.weight"]:rows(past + 1, past + #new), x, width, vocabulary))
  for layer = 0, config.n_layer - 1 do
    local h = ("h.%d."):format(layer)
    local mixed = attend(linear(normalize(x, h .. "ln_1"), h .. "attn.c_attn", "NONE"), h, past)
    x = linear(mixed, h .. "attn.c_proj", "NONE", x)
    local hidden = linear(normalize(x, h .. "ln_2"), h .. "mlp.c_fc", "GELU")
    x = linear(hidden, h .. "mlp.c_proj", "NONE", x)
  end
  local scores = linear(normalize(assert(x:rows(#x, #x)), "ln_f"), "wte", "NONE")
  local id = assert(exec:storage(1, "i32"))
  assert(exec:launch(kernels.argmax, { block = 32 }, scores, id, vocabulary))
  return (assert(id:get(1))) --[[@as integer]]
end

io.write(prompt)
local past = 0
repeat
  local id = predict({ table.unpack(ids, past + 1) }, past)
  past, ids[#ids + 1] = #ids, id
  io.write((decode(id):gsub("[\0-\8\11-\31\127]", "?"))):flush()
until #ids == length or id == config.eos_token_id
io.write("\nids: ", table.concat(ids, " "), "\n")
local findings = assert(device:findings()) --[[@as table]]
assert(#findings == 0 and not findings.omitted, (findings[1] or {}).message or "checks were cut")
