-- Whole text files and their folders. For gpumem's own modules.

local internal = require("gpumem")._internal
local values = require "gpumem.internal.values"

local system = internal.files

local files = {}

---The folder that holds the path, and the name in it.
---@param path string
---@return string folder, string name
function files.split(path)
  local folder, name = path:match("^(.-)([^/]*)/*$")
  return folder == "" and "." or folder:match("^(.-[^/])/*$") or "/", name
end

---@param folder string
---@param name string
---@return string
function files.join(folder, name)
  return folder == "." and name or folder:gsub("/*$", "/", 1) .. name
end

---Makes the folder and those above it, where they are missing.
---@param path string
---@return true? ok, string? message, gpumem.Kind? kind
function files.make_folders(path)
  local parent = files.split(path)
  if parent ~= path and not system.identify(parent) then
    files.make_folders(parent)
  end
  local made, message, kind = system.make_folder(path)
  if not made and system.identify(path) ~= "folder" then
    return nil, message, kind
  end
  return true
end

local LARGEST_TEXT, PIECE = 256 * 1048576, 65536

---In pieces, since a pipe has no size and may have no end.
---@param file file*
---@param most integer
---@return string|false|nil bytes False if there are more than `most`.
---@return string? failure
local function read_up_to(file, most)
  local pieces, length = {}, 0
  while length <= most do
    local piece, failure = file:read(PIECE)
    if not piece then
      return not failure and table.concat(pieces) or nil, failure
    end
    pieces[#pieces + 1], length = piece, length + #piece
  end
  return false
end

---@param path string
---@param most? integer Bytes.
---@return string? text, string? message, gpumem.Kind? kind
function files.read_text(path, most)
  most = most or LARGEST_TEXT
  local file, why = io.open(path, "rb")
  if not file then
    return values.fail("Io", "cannot read %s", why)
  end
  local bytes, failure = read_up_to(file, most)
  file:close()
  if bytes == false then
    return values.fail("Unsupported", "%s: it is over the limit of %s", path,
      internal.format_size(most))
  elseif not bytes then
    return values.fail("Io", "cannot read %s: %s", path, failure)
  end
  local text, message, kind = system.decode_text(bytes)
  if not text then
    return values.fail_about(path, message, kind)
  end
  return text
end

---@param path string
---@return any value, string? message, gpumem.Kind? kind
function files.read_json(path)
  local text, message, kind = files.read_text(path)
  if not text then
    return nil, message, kind
  end
  local value, why = internal.json.decode(text)
  if value == nil then
    return values.fail_about(path, why or "it holds only null", "Corrupt")
  end
  return value
end

---Replaces the file whole or not at all, and makes missing folders.
---@param path string
---@param text string
---@return true? ok, string? message, gpumem.Kind? kind
function files.write(path, text)
  files.make_folders((files.split(path)))
  local file, message, kind = system.stage(path)
  if not file then
    return nil, message, kind
  end
  local written, why, failure = file:append(text)
  if written then
    written, why, failure = file:commit()
  end
  file:close()
  if not written then
    return values.pass_on(why, failure)
  end
  return true
end

return files
