-- Finds and opens a model: one safetensors file, an index of shards, or a folder that has either.

local files = require "gpumem.internal.files"
local internal = require("gpumem")._internal
local values = require "gpumem.internal.values"

local check, stop = values.check, values.stop

local SINGLE, INDEX = "model.safetensors", "model.safetensors.index.json"

-- Other copies of the weights would be dense, and a loader might prefer them.
local WEIGHT_ENDINGS = {
  safetensors = true, bin = true, pt = true, pth = true, ckpt = true, h5 = true, keras = true,
  msgpack = true, onnx = true, onnx_data = true, ot = true, tflite = true, gguf = true, npz = true,
  mlmodel = true,
}

---@class gpumem.cli.Shard: gpumem.safetensors.Layout
---@field name string Its path within the model's folder.
---@field path string
---@field handle gpumem.Handle

---@class gpumem.cli.Model
---@field folder string
---@field index? string The index's name, if it is sharded.
---@field is_one_file boolean It was given as a safetensors file.
---@field shards gpumem.cli.Shard[]
local Model = {}
Model.__index = Model

function Model:__close()
  for _, shard in ipairs(self.shards) do
    shard.handle:close()
  end
end

---@param name string
---@return string
function Model:path_of(name)
  return files.join(self.folder, name)
end

---What lies beside the weights, hidden files apart.
---@return string[] to_copy The config, the tokenizer and the like.
---@return string[] left_out Other weights, and folders.
function Model:companions()
  local own, to_copy, left_out = { [self.index or ""] = true }, {}, {}
  for _, shard in ipairs(self.shards) do
    own[shard.name:match("^[^/]*")] = true
  end
  local names = check(internal.files.list(self.folder))
  table.sort(names)
  for _, name in ipairs(names) do
    if not own[name] and not name:find("^%.") then
      local is_weights = WEIGHT_ENDINGS[name:match("%.([%w_]+)$")] or name:find("%.index%.json$")
      local is_file = internal.files.identify(self:path_of(name)) == "file"
      table.insert(is_file and not is_weights and to_copy or left_out, name)
    end
  end
  return to_copy, left_out
end

---@param folder string
---@return string name
local function find_weights(folder)
  for _, name in ipairs { SINGLE, INDEX } do
    if internal.files.identify(files.join(folder, name)) then
      return name
    end
  end
  local indexes, singles = {}, {}
  for _, name in ipairs(check(internal.files.list(folder))) do
    indexes[#indexes + 1] = name:match("^[^.].*%.safetensors%.index%.json$")
    singles[#singles + 1] = name:match("^[^.].*%.safetensors$")
  end
  local found = #indexes > 0 and indexes or singles
  table.sort(found)
  if #found == 0 then
    stop("Io", "%s has no safetensors file", folder)
  elseif #found > 1 or found[1]:find("%d%-of%-%d+%.safetensors$") then
    stop("InvalidArgument", "%s has no %s or %s; name the file to prune, such as %s", folder,
      SINGLE, INDEX, found[1])
  end
  return found[1]
end

---The path without "." steps, or nil if it could lead out of its folder. A link there may, since
---Hugging Face's cache is made of links; the output has none.
---@param path string
---@return string?
local function within_folder(path)
  local steps = {}
  for step in path:gmatch("[^/]+") do
    if step == ".." then
      return nil
    end
    steps[#steps + 1] = step ~= "." and step or nil
  end
  return #steps > 0 and not path:find("^/") and not path:find("\0") and table.concat(steps, "/")
    or nil
end

---@param path string
---@return table<string, string> shard_of By tensor.
local function read_index(path)
  local index = check(files.read_json(path))
  local map = type(index) == "table" and type(index.weight_map) == "table" and index.weight_map
    or {}
  if next(map) == nil or map[1] ~= nil then
    stop("Corrupt", "%s has no weight_map that gives each tensor's file", path)
  end
  local shard_of = {}
  for _, name in ipairs(values.sorted_keys(map)) do
    shard_of[name] = type(map[name]) == "string" and within_folder(map[name])
      or stop("Corrupt", "%s: weight_map puts tensor '%s' in %s, which is not a file inside the "
        .. "model's folder", path, name, values.show(map[name]))
  end
  return shard_of
end

---@param self gpumem.cli.Model
---@param name string
local function open_shard(self, name)
  local path = self:path_of(name)
  local handle, shard = check(internal.safetensors.open(path))
  shard.name, shard.path, shard.handle = name, path, handle
  table.insert(self.shards, shard)
end

---@param self gpumem.cli.Model
local function open_shards(self)
  local path = self:path_of(self.index)
  local shard_of, is_shard, found_in = read_index(path), {}, {}
  for _, name in pairs(shard_of) do
    is_shard[name] = true
  end
  for i, name in ipairs(values.sorted_keys(is_shard)) do
    open_shard(self, name)
    for _, entry in ipairs(self.shards[i].entries) do
      if found_in[entry.name] then
        stop("Corrupt", "tensor '%s' is in both %s and %s", entry.name, found_in[entry.name], name)
      end
      found_in[entry.name] = name
    end
  end
  for _, name in ipairs(values.sorted_keys(shard_of)) do
    if found_in[name] ~= shard_of[name] then
      stop("Corrupt", "%s: weight_map puts tensor '%s' in %s, which lacks it", path, name,
        shard_of[name])
    end
  end
end

---Reads and checks every header.
---@param path string
function Model:open(path)
  local is_folder = check(internal.files.identify(path)) == "folder"
  local name
  if is_folder then
    self.folder, name = path, find_weights(path)
  else
    self.folder, name = files.split(path)
  end
  self.index = name:match(".*%.json$")
  self.is_one_file = not is_folder and not self.index
  if self.index then
    open_shards(self)
  else
    open_shard(self, name)
  end
end

---@return gpumem.cli.Model model To <close>, and then to open.
return function()
  return setmetatable({ shards = {} }, Model)
end
