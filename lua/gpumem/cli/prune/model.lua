-- Finds and opens a model: one safetensors file, an index of shards, or a folder that has either.

local files = require "gpumem.internal.files"
local internal = require("gpumem")._internal
local roles = require "gpumem.prune.roles"
local values = require "gpumem.internal.values"

local check, stop = values.check, values.stop

local SINGLE, INDEX = "model.safetensors", "model.safetensors.index.json"

---@class gpumem.cli.Shard: gpumem.safetensors.Layout
---@field name string Its path within the model's folder.
---@field path string

---@class gpumem.cli.Model
---@field folder string
---@field index? string The index's name, if it is sharded.
---@field is_one_file boolean It was given as a safetensors file.
---@field shards gpumem.cli.Shard[]
---@field absent string[] Tied tensors that the index names and no shard holds.
local Model = {}
Model.__index = Model

---@param name string
---@return string
function Model:path_of(name)
  return files.join(self.folder, name)
end

---A shard is open only while it is read, since a model may have more than a process may open.
---@param shard gpumem.cli.Shard
---@return gpumem.Handle handle To <close>.
function Model.reopen(shard)
  local handle, layout = check(internal.safetensors.open(shard.path))
  if internal.json.encode(layout.entries) ~= internal.json.encode(shard.entries) then
    handle:close()
    stop("Io", "%s changed while the model was being pruned", shard.path)
  end
  return handle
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
  local _ <close>, shard = check(internal.safetensors.open(path))
  shard.name, shard.path = name, path
  table.insert(self.shards, shard)
end

---Converters drop a tensor that is tied to another, and may leave its name in the index.
---@param name string
---@param shard gpumem.cli.Shard
---@return boolean
local function may_be_tied(name, shard)
  return roles.is_embedding_or_head(name)
    or name:find("shared%f[%A]") ~= nil and not name:find("expert")
    or shard.metadata[name] ~= nil -- where safetensors' save_model names what it dropped
end

---@param self gpumem.cli.Model
local function open_shards(self)
  local path = self:path_of(self.index)
  local shard_of, shards, found_in = read_index(path), {}, {}
  for _, name in pairs(shard_of) do
    shards[name] = true
  end
  for i, name in ipairs(values.sorted_keys(shards)) do
    open_shard(self, name)
    shards[name] = self.shards[i]
    for _, entry in ipairs(self.shards[i].entries) do
      if found_in[entry.name] then
        stop("Corrupt", "tensor '%s' is in both %s and %s", entry.name, found_in[entry.name], name)
      end
      found_in[entry.name] = name
    end
  end
  for _, name in ipairs(values.sorted_keys(shard_of)) do
    if not found_in[name] and may_be_tied(name, shards[shard_of[name]]) then
      table.insert(self.absent, name)
    elseif found_in[name] ~= shard_of[name] then
      stop("Corrupt", "%s: weight_map puts tensor '%s' in %s, which lacks it", path, name,
        shard_of[name])
    end
  end
end

---Reads and checks every header.
---@param path string
---@return gpumem.cli.Model
return function(path)
  local self = setmetatable({ shards = {}, absent = {} }, Model)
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
  return self
end
