-- The pruned model's files. They get their names only once all of them are on the disk.

local files = require "gpumem.internal.files"
local system = require("gpumem")._internal.files
local values = require "gpumem.internal.values"

local check, stop = values.check, values.stop

-- An open file has no name yet, so a killed process leaves nothing of it. When there are more than
-- this, they wait in a hidden folder instead, and give their descriptors back.
local MOST_OPEN = 12

---@class gpumem.cli.Output
---@field path string
---@field is_folder boolean
---@field package existed boolean
---@field package staged { name: string, file: table }[]
---@field package hidden? string
---@field package made string[] What the hidden folder holds, each folder before its contents.
---@field package moved string[] What has gone from there to an output folder that existed.
local Output = {}
Output.__index = Output

function Output:__close()
  for _, staged in ipairs(self.staged) do
    staged.file:close()
  end
  if self.hidden then
    for _, name in ipairs(self.moved) do
      os.rename(files.join(self.path, name), files.join(self.hidden, name))
    end
    for i = #self.made, 1, -1 do
      os.remove(files.join(self.hidden, self.made[i]))
    end
    os.remove(self.hidden)
  end
end

---Makes a folder within the output, and those above it.
---@param name string
function Output:add_folder(name)
  if not self.hidden then
    self.hidden = files.join(self.existed and self.path or files.split(self.path),
      (".gpumem-%x.partial"):format(math.random(0)))
    check(system.make_folder(self.hidden))
  end
  for slash in (name .. "/"):gmatch("[^/]()/") do
    local inner = name:sub(1, slash - 1)
    if not system.identify(files.join(self.hidden, inner)) then
      check(system.make_folder(files.join(self.hidden, inner)))
      table.insert(self.made, inner)
    end
  end
end

---@param self gpumem.cli.Output
local function put_away(self)
  for _, staged in ipairs(self.staged) do
    check(staged.file:sync())
  end
  for _, staged in ipairs(self.staged) do
    self:add_folder(staged.name:match("^(.*)/") or "")
    table.insert(self.made, staged.name)
    check(staged.file:commit(files.join(self.hidden, staged.name)))
  end
  self.staged = {}
end

---The file that was added before must be complete.
---@param name string Within the folder, if the output is one.
---@return table staged_file
function Output:add(name)
  if #self.staged == MOST_OPEN then
    put_away(self)
  end
  -- Only the place matters for a folder's file: it must be on the folder's file system.
  local place = self.is_folder and self.existed and files.join(self.path, name:match("[^/]*$"))
  local file = check(system.stage(place or self.path))
  table.insert(self.staged, { name = name, file = file })
  return file
end

---@param from string
---@param to string
local function rename(from, to)
  local renamed, why = os.rename(from, to)
  if not renamed then
    stop("Io", "cannot write %s: %s", to, tostring(why):match("[^:]*$"):sub(2))
  end
end

---A new folder appears in one step. An empty one that exists may be a mount point or someone's
---working directory, so it is filled and not replaced.
---@param last string The file that loaders look for, which appears after the others.
function Output:publish(last)
  if not self.is_folder then
    check(self.staged[1].file:commit())
    return
  end
  put_away(self)
  if self.existed then
    local names = {}
    for _, name in ipairs(self.made) do
      names[#names + 1] = name ~= last and not name:find("/") and name or nil
    end
    table.insert(names, last)
    for _, name in ipairs(names) do
      rename(files.join(self.hidden, name), files.join(self.path, name))
      table.insert(self.moved, name)
    end
    os.remove(self.hidden)
  else
    rename(self.hidden, self.path)
  end
  self.hidden = nil
end

---@param path string
---@param inputs string[]
local function refuse_inputs(path, inputs)
  local exists, identity = system.identify(path)
  for _, input in ipairs(exists and inputs or {}) do
    if select(2, system.identify(input)) == identity then
      stop("InvalidArgument", "the output %s would replace the input %s", path, input)
    end
  end
end

---@param path string
---@param model gpumem.cli.Model
---@return boolean
local function wants_folder(path, model)
  local names_file = path:find("%.safetensors$") or path:find("%.json$")
  if model.index and names_file then
    stop("InvalidArgument", "the model is sharded, so the output must be a folder, not %s", path)
  elseif model.is_one_file and (path:find("/$") or system.identify(path) == "folder") then
    stop("InvalidArgument", "the input is one file, so the output must be a file, not the folder "
      .. "%s; for a folder, give the input's folder", path)
  end
  return not model.is_one_file and not names_file
end

---Refuses now whatever would stop the output from being published later.
---@param path string
---@param model gpumem.cli.Model
---@param other_inputs string[]
---@return gpumem.cli.Output output To <close>.
return function(path, model, other_inputs)
  if path == "" then
    stop("InvalidArgument", "the output has no name")
  end
  refuse_inputs(path, other_inputs)
  refuse_inputs(path, { model.folder, model.index and model:path_of(model.index) })
  for _, shard in ipairs(model.shards) do
    refuse_inputs(path, { shard.path })
  end
  local is_folder, existing = wants_folder(path, model), system.identify(path)
  local held = is_folder and existing == "folder" and check(system.list(path))[1]
  if held or is_folder and existing and existing ~= "folder" then
    stop("InvalidArgument", "the output %s exists and is not an empty folder%s", path,
      held and ("; it holds '%s'"):format(held) or "")
  end
  return setmetatable({
    path = path:match("^(.-[^/])/*$") or path, is_folder = is_folder, existed = existing ~= nil,
    staged = {}, made = {}, moved = {},
  }, Output)
end
