-- Small models, and runs of `gpumem prune` on them.

local assert = require "luassert"
local json = require "dkjson"
local support = require "spec.support"
local tensor_files = require "spec.support.tensor_files"

local tensor = tensor_files.tensor
local DEVICE = os.getenv("GPUMEM_DEVICE") or "sim"

local function rising(i)
  return i
end

local function one_file(tensors, metadata)
  return tensor_files.write(tensor_files.folder() .. "/model.safetensors", tensors, metadata)
end

local function beside(path, name, text)
  local sibling = path:gsub("[^/]*$", name, 1)
  support.write_file(sibling, text)
  return sibling
end

local function write_index(folder, weight_map)
  support.write_file(folder .. "/model.safetensors.index.json",
    json.encode { metadata = { total_size = 64 }, weight_map = weight_map })
end

local function sharded(second)
  local folder = tensor_files.folder()
  tensor_files.write(folder .. "/one.safetensors", { tensor("a.weight", { 2, 4 }, rising) })
  tensor_files.write(folder .. "/two.safetensors", { second or tensor("b.weight", { 2, 4 }) })
  write_index(folder, { ["a.weight"] = "one.safetensors", ["b.weight"] = "./two.safetensors" })
  return folder
end

local function prune(input, output, ...)
  return support.cli("prune", input, output, "--device", DEVICE, ...)
end

-- The result and the output's path.
local function pruned(input, ...)
  local output = tensor_files.folder() .. "/out"
  local run = prune(input, output, "--json", ...)
  assert.same({ 0, "" }, { run.status, run.stderr })
  return json.decode(run.stdout), output
end

local function names(list)
  local found = {}
  for i, item in ipairs(list) do
    found[i] = item.name
  end
  return found
end

local function assert_refused(text, input, ...)
  local folder = tensor_files.folder()
  local run = prune(input, folder .. "/out", ...)
  assert.same({ 2, "", {} }, { run.status, run.stdout, tensor_files.list(folder) }, run.stderr)
  assert.matches(text, run.stderr, 1, true)
end

return {
  DEVICE = DEVICE, rising = rising, one_file = one_file, beside = beside, write_index = write_index,
  sharded = sharded, prune = prune, pruned = pruned, names = names, assert_refused = assert_refused,
}
