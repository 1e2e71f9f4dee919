--- Reads and writes safetensors files, one tensor at a time.

local internal = require("gpumem")._internal
local misuse = require "gpumem.internal.misuse"
local values = require "gpumem.internal.values"

local system = internal.safetensors

---@class gpumem.TensorInfo
---@field dtype string As for storage, or another of the format's in lower case, such as "f8_e4m3".
---@field shape integer[]
---@field bytes integer

---@class gpumem.safetensors.Entry: gpumem.TensorInfo
---@field name string
---@field offset integer In the file.

---@class gpumem.safetensors.Layout
---@field entries gpumem.safetensors.Entry[] In the order of their data.
---@field metadata table<string, string>
---@field data_start integer

---@class gpumem.SafetensorsFile
---@field package _path string
---@field package _handle? table The C module's.
---@field package _entries table<string, gpumem.safetensors.Entry>
---@field package _metadata table<string, string>
local File = { __name = "gpumem.safetensors" }
File.__index = File

---@param file gpumem.SafetensorsFile
local function check_open(file)
  if getmetatable(file) ~= File then
    error("call a file's methods with a colon, as in file:names()", 3)
  elseif not file._handle then
    error("attempt to use a closed gpumem.safetensors", 3)
  end
end

---@return string[] names Sorted.
function File:names(...)
  misuse.no_more(0, ...)
  check_open(self)
  return values.sorted_keys(self._entries)
end

---@param name string
---@return gpumem.TensorInfo? info, string? message, gpumem.Kind? kind
function File:info(name, ...)
  misuse.no_more(1, ...)
  check_open(self)
  misuse.expect(name, "string", "a tensor's name")
  local entry = self._entries[name]
  if not entry then
    return values.fail("InvalidArgument", "%s has no tensor '%s'", self._path, name)
  end
  local shape = table.move(entry.shape, 1, #entry.shape, 1, {})
  return { dtype = entry.dtype, shape = shape, bytes = entry.bytes }
end

---@return table<string, string> metadata Empty if the file has none.
function File:metadata(...)
  misuse.no_more(0, ...)
  check_open(self)
  local metadata = {}
  for key, value in pairs(self._metadata) do
    metadata[key] = value
  end
  return metadata
end

---Gives ready storage, tagged with the name.
---@param exec gpumem.Executor
---@param name string
---@return gpumem.Storage? storage, string? message, gpumem.Kind? kind
function File:load(exec, name, ...)
  misuse.no_more(2, ...)
  check_open(self)
  misuse.expect(name, "string", "a tensor's name")
  local entry = self._entries[name]
  if not entry then
    return nil, select(2, self:info(name))
  end
  local storage, message, kind = self._handle:load(exec, entry, entry.offset)
  if not storage then
    return values.fail_about(("tensor '%s'"):format(name), message, kind)
  end
  return storage
end

---@return true
function File:close(...)
  misuse.no_more(0, ...)
  local _ <close> = self._handle
  self._handle = nil
  return true
end

function File:__close()
  self:close()
end

function File:__tostring()
  return ("gpumem.safetensors: %s (%s)"):format(self._path,
    self._handle and #self:names() .. " tensors" or "closed")
end

local safetensors = {}

---Reads and checks the header. Data is read only by `load`.
---@param path string
---@return gpumem.SafetensorsFile? file, string? message, gpumem.Kind? kind
function safetensors.open(path, ...)
  misuse.no_more(1, ...)
  misuse.expect(path, "string", "the path")
  local handle, layout, kind = system.open(path)
  if not handle then
    return nil, layout, kind
  end
  local entries = {}
  for _, entry in ipairs(layout.entries) do
    entries[entry.name] = entry
  end
  local file = setmetatable({
    _path = path, _handle = handle, _entries = entries, _metadata = layout.metadata,
  }, File)
  return file
end

---@alias gpumem.safetensors.Maker fun(): gpumem.Storage?, string?, gpumem.Kind?

---@param tensors table
---@param metadata table
local function check_contents(tensors, metadata)
  for name, tensor in pairs(tensors) do
    if type(name) ~= "string" then
      error("tensors are keyed by their names, not by " .. values.show(name), 3)
    elseif type(tensor) ~= "function" and values.type_of(tensor) ~= "storage" then
      error(("tensor '%s' must be storage or a function, not %s"):format(name,
        values.show(tensor)), 3)
    end
  end
  for key, value in pairs(metadata) do
    if type(key) ~= "string" or type(value) ~= "string" then
      error(("metadata maps strings to strings, not %s to %s"):format(values.show(key),
        values.show(value)), 3)
    end
  end
end

---@param name string
---@param storage gpumem.Storage
---@return gpumem.safetensors.Entry
local function entry_of(name, storage)
  return {
    name = name, dtype = storage.dtype, shape = storage.shape, bytes = storage.byte_len, offset = 0,
  }
end

---@param spool table
---@param name string
---@param make gpumem.safetensors.Maker
---@return gpumem.safetensors.Entry? entry
local function spool_one(spool, name, make)
  local storage, message, kind = make()
  if storage == nil and type(message) == "string" then
    values.check_about(("tensor '%s'"):format(name), nil, message, kind)
  elseif values.type_of(storage) ~= "storage" then
    error(("the function for tensor '%s' gave %s, not storage"):format(name,
      values.show(storage)), 0)
  end
  values.check_about(("tensor '%s'"):format(name), spool:append_storage(storage))
  return entry_of(name, storage --[[@as gpumem.Storage]])
end

-- What a function made may be its caller's still, so it is collected and not closed. Collections
-- are spaced by the size of Lua's heap, or many small tensors would take quadratic time.
local HEAP_BYTES_PER_DROPPED_BYTE = 64

---The header comes first and needs every shape, so what functions make waits in `spool`.
---@param spool table
---@param tensors table<string, gpumem.Storage|gpumem.safetensors.Maker>
---@return gpumem.safetensors.Entry[] entries
---@return table<string, gpumem.Storage|integer> sources Storage, or a place in the spool.
local function gather(spool, tensors)
  local entries, sources, spooled, collected = {}, {}, 0, 0
  for i, name in ipairs(values.sorted_keys(tensors)) do
    local tensor = tensors[name]
    if type(tensor) == "function" then
      entries[i], sources[name] = spool_one(spool, name, tensor), spooled
      spooled = spooled + entries[i].bytes
      if (spooled - collected) * HEAP_BYTES_PER_DROPPED_BYTE >= collectgarbage("count") * 1024 then
        collectgarbage()
        collected = spooled
      end
    else
      entries[i], sources[name] = entry_of(name, tensor), tensor
    end
  end
  return entries, sources
end

---@param path string
---@param tensors table<string, gpumem.Storage|gpumem.safetensors.Maker>
---@param metadata table<string, string>
local function write(path, tensors, metadata)
  local output <close> = values.check(internal.files.stage(path))
  local spool <close> = values.check(internal.files.stage(path))
  local entries, sources = gather(spool, tensors)
  local header, layout = values.check(system.encode(entries, metadata))
  values.check(output:append(header))
  for _, entry in ipairs(layout.entries) do
    local source = sources[entry.name]
    if math.type(source) then
      values.check(output:append_range(spool, source, entry.bytes))
    else
      values.check_about(("tensor '%s'"):format(entry.name), output:append_storage(source))
    end
  end
  return values.check(output:commit())
end

---Writes the file whole or not at all. Functions are called in the order of their names, and what
---each makes is written out before the next is called.
---@param path string
---@param tensors table<string, gpumem.Storage|gpumem.safetensors.Maker>
---@param metadata? table<string, string>
---@return true? ok, string? message, gpumem.Kind? kind
function safetensors.save(path, tensors, metadata, ...)
  misuse.no_more(3, ...)
  misuse.expect(path, "string", "the path")
  misuse.expect(tensors, "table", "the tensors")
  metadata = metadata == nil and {} or metadata --[[@as table]]
  misuse.expect(metadata, "table", "the metadata")
  check_contents(tensors, metadata)
  return values.attempt(write, path, tensors, metadata)
end

return safetensors
