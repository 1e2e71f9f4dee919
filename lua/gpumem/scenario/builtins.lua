-- The built-in scenarios. Each is a file in gpumem/builtin, whose first line is its summary.

local definition = require "gpumem.scenario.definition"
local gpumem = require "gpumem"
local values = require "gpumem.internal.values"

local FOLDER = debug.getinfo(1, "S").source:gsub("^@", ""):gsub("scenario/builtins%.lua$",
  "builtin/")

local builtins = {}

---@return string[] names In order.
function builtins.names()
  local names = {}
  for _, entry in ipairs(gpumem._internal.files.list(FOLDER) or {}) do
    names[#names + 1] = entry:match("^([%w_]+)%.lua$")
  end
  table.sort(names)
  return names
end

---@param path string
---@return string? line Nil if there is no such file.
local function first_line(path)
  local file <close> = io.open(path)
  return file and (file:read("l") or "")
end

---The file that a built-in's name or a path stands for.
---@param source string
---@return string? path
---@return string? message
---@return gpumem.Kind? kind
function builtins.resolve(source)
  if not source:find("^[%w_-]*$") then
    return source
  elseif first_line(FOLDER .. source .. ".lua") then
    return FOLDER .. source .. ".lua"
  elseif first_line(source) then
    return source
  end
  return values.fail("Io", "cannot open %s: it is no file, and the built-in scenarios are %s",
    source, table.concat(builtins.names(), ", "))
end

---@return { name: string, summary: string, params: table<string, any> }[]
function builtins.list()
  local list = {}
  for i, name in ipairs(builtins.names()) do
    local path = FOLDER .. name .. ".lua"
    list[i] = {
      name = name,
      summary = assert(first_line(path)):match("^%-*%s*(.*)"),
      params = assert(definition.load(path)).params,
    }
  end
  return list
end

return builtins
