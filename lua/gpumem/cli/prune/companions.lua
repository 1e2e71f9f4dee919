-- What lies beside a model's weights and belongs in the pruned folder too. Hidden files do not.

local system = require("gpumem")._internal.files
local check = require("gpumem.internal.values").check

-- Other copies of the weights would be dense, and a loader might prefer them. A file of these
-- formats is a whole model, exported for another runtime.
local EXPORTS = {
  onnx = true, onnx_data = true, tflite = true, gguf = true, mlmodel = true, mlpackage = true,
}
-- These hold any tensors, such as a speaker's, so only a name that loaders look for marks a copy.
local TENSORS = {
  safetensors = true, bin = true, pt = true, pth = true, ckpt = true, npz = true, h5 = true,
  keras = true, msgpack = true, ot = true,
}
local MODEL_STEMS = {
  model = true, pytorch_model = true, diffusion_pytorch_model = true, tf_model = true,
  flax_model = true, diffusion_flax_model = true, rust_model = true,
}

---@class gpumem.cli.Companions Paths within the model's folder.
---@field folders string[] Each comes after the one that holds it.
---@field files string[]
---@field dense string[] Those of the files that may hold weights.
---@field left_out string[]

---@param name string
---@return string stem Without the ending, a variant such as "fp16", or a shard's number.
local function stem_of(name)
  return (name:match("^[^.]*"):gsub("%-%d+%-of%-%d+$", ""))
end

---@param name string
---@param is_nested boolean A subfolder may hold a further part of the model, such as 2_Dense.
---@param own_stem string That of the weights which are pruned.
---@return "copy"|"other"|nil tensors Another copy of the weights, or any other tensors.
local function weights_in(name, is_nested, own_stem)
  local ending, stem = name:gsub("%.index%.json$", ""):match("%.([%w_]+)$"), stem_of(name)
  local is_export = EXPORTS[ending] or name:find("^openvino_.*%.bin$")
    or name:find("^openvino_.*%.xml$") or TENSORS[ending] and stem == "consolidated"
  local is_copy = TENSORS[ending] and not is_nested and (MODEL_STEMS[stem] or stem == own_stem)
  return (is_export or is_copy) and "copy" or TENSORS[ending] and "other" or nil
end

---@param folder string
---@return table<string, boolean> identities Of the folder and of those above it.
local function ancestors(folder)
  local found = {}
  local exists, identity = system.identify(folder)
  while exists and not found[identity] do
    found[identity], folder = true, folder .. "/.."
    exists, identity = system.identify(folder)
  end
  return found
end

---@param model gpumem.cli.Model
---@param output string Its path, since it may lie in the model's folder.
---@return gpumem.cli.Companions
return function(model, output)
  local found = { folders = {}, files = {}, dense = {}, left_out = {} }
  local own, above = { [model.index or ""] = true }, ancestors(model.folder)
  for _, shard in ipairs(model.shards) do
    own[shard.name] = true
  end
  local own_stem = stem_of(model.index or model.shards[1].name)
  local output_exists, output_identity = system.identify(output)

  local function visit(prefix)
    local names = check(system.list(model:path_of(prefix .. ".")))
    table.sort(names)
    for _, name in ipairs(names) do
      local path = prefix .. name
      local kind, identity = system.identify(model:path_of(path))
      local weights = weights_in(name, prefix ~= "", own_stem)
      if own[path] or name:find("^%.") or output_exists and identity == output_identity then
        goto continue
      elseif weights == "copy" or kind ~= "file" and (kind ~= "folder" or above[identity]) then
        table.insert(found.left_out, path) -- a link to a folder above would never end
      elseif kind == "file" then
        table.insert(found.files, path)
        found.dense[#found.dense + 1] = weights and path
      else
        table.insert(found.folders, path)
        above[identity] = true
        visit(path .. "/")
        above[identity] = nil
      end
      ::continue::
    end
  end

  visit("")
  return found
end
