-- The pruned model's files. They get their names only once all of them are on the disk.

local files = require "gpumem.internal.files"
local system = require("gpumem")._internal.files
local values = require "gpumem.internal.values"

local check, stop = values.check, values.stop

---@class gpumem.cli.Output
---@field path string
---@field is_folder boolean
---@field package existed boolean
---@field package staged { name: string, file: table }[]
---@field package made string[] What to remove, last first, unless all is published.
local Output = {}
Output.__index = Output

function Output:__close()
  for _, staged in ipairs(self.staged) do
    staged.file:close()
  end
  for i = #self.made, 1, -1 do
    os.remove(self.made[i])
  end
end

---Files are published in the order of these calls.
---@param name string Within the folder, if the output is one.
---@return table staged_file
function Output:add(name)
  -- Only the place matters for a folder's file: it must be on the folder's file system.
  local place = self.is_folder and self.existed and files.join(self.path, (name:gsub("/", "-")))
  local file = check(system.stage(place or self.path))
  table.insert(self.staged, { name = name, file = file })
  return file
end

---@param self gpumem.cli.Output
---@param folder string
local function fill(self, folder)
  for _, staged in ipairs(self.staged) do
    for slash in staged.name:gmatch("()/") do
      local inner = files.join(folder, staged.name:sub(1, slash - 1))
      self.made[#self.made + 1] = system.make_folder(inner) and inner or nil
    end
    local path = files.join(folder, staged.name)
    check(staged.file:commit(path))
    table.insert(self.made, path)
  end
end

---A new folder appears in one step. An empty one that exists may be a mount point or someone's
---working directory, so it is filled and not replaced.
function Output:publish()
  for _, staged in ipairs(self.staged) do
    check(staged.file:sync())
  end
  if not self.is_folder then
    check(self.staged[1].file:commit())
  elseif self.existed then
    fill(self, self.path)
  else
    local hidden = files.join(files.split(self.path), (".gpumem-%x.partial"):format(math.random(0)))
    check(system.make_folder(hidden))
    table.insert(self.made, hidden)
    fill(self, hidden)
    local renamed, why = os.rename(hidden, self.path)
    if not renamed then
      stop("Io", "cannot write %s: %s", self.path, tostring(why):match("[^:]*$"):sub(2))
    end
  end
  self.made = {}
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
  if is_folder and existing and (existing ~= "folder" or #check(system.list(path)) > 0) then
    stop("InvalidArgument", "the output %s exists and is not an empty folder", path)
  end
  return setmetatable({
    path = path:match("^(.-[^/])/*$") or path, is_folder = is_folder, existed = existing ~= nil,
    staged = {}, made = {},
  }, Output)
end
