-- What lies beside a model's weights and belongs in the pruned folder too. Hidden files do not.

local system = require("gpumem")._internal.files
local check = require("gpumem.internal.values").check

-- Other copies of the weights would be dense, and a loader might prefer them.
local EXPORTS = {
  h5 = true, keras = true, msgpack = true, onnx = true, onnx_data = true, ot = true, tflite = true,
  gguf = true, mlmodel = true, mlpackage = true,
}
-- In a subfolder these are a further part of the model, such as sentence-transformers' 2_Dense.
local WEIGHTS = { safetensors = true, bin = true, pt = true, pth = true, ckpt = true, npz = true }

---@class gpumem.cli.Companions Paths within the model's folder.
---@field folders string[] Each comes after the one that holds it.
---@field files string[]
---@field dense string[] The weights among those files.
---@field left_out string[]

---@param name string
---@param is_nested boolean
---@return "copy"|"part"|nil weights Whether it holds another copy of the weights, or more of them.
local function weights_in(name, is_nested)
  local ending = name:gsub("%.index%.json$", ""):match("%.([%w_]+)$")
  local is_export = name:find("^openvino_.*%.bin$") or name:find("^openvino_.*%.xml$")
    or WEIGHTS[ending] and name:find("^consolidated%.")
  return (EXPORTS[ending] or is_export) and "copy"
    or WEIGHTS[ending] and (is_nested and "part" or "copy") or nil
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
  local output_exists, output_identity = system.identify(output)

  local function visit(prefix)
    local names = check(system.list(model:path_of(prefix .. ".")))
    table.sort(names)
    for _, name in ipairs(names) do
      local path = prefix .. name
      local kind, identity = system.identify(model:path_of(path))
      local weights = weights_in(name, prefix ~= "")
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
