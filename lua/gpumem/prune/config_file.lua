-- Reads the fields of a config from JSON or YAML.

local files = require "gpumem.internal.files"
local internal = require("gpumem")._internal
local values = require "gpumem.internal.values"

local LARGEST_FILE, DEEPEST = 1 << 20, 64

local NULL = {}
local WORDS = {
  [""] = NULL, ["~"] = NULL, null = NULL,
  ["true"] = true, ["false"] = false, yes = true, no = false,
}

---lyaml's own rules are YAML 1.1's, which read the pattern 2:4 as 124 and the step 010 as 8.
---@param text string
---@return any
local function plain_scalar(text)
  local word = WORDS[text:lower()]
  if word ~= nil then
    return word
  end
  return text:find("^[-+.%d][-+.%d_eE]*$") and tonumber((text:gsub("_", ""))) or text
end

---An empty field is an absent one, as a null is in JSON. Fields nest only once.
---@param map table
local function drop_nulls(map)
  for key, value in pairs(map) do
    if value == NULL then
      map[key] = nil
    elseif type(value) == "table" then
      for inner, field in pairs(value) do
        if field == NULL then
          value[inner] = nil
        end
      end
    end
  end
end

---lyaml would let the later of two equal keys win in silence.
---@param text string Valid YAML.
---@return string? key, integer? line
local function repeated_key(text)
  local open = { {} }
  for event in require("yaml").parser(text) do
    local parent = open[#open]
    if event.type == "MAPPING_END" or event.type == "SEQUENCE_END" then
      open[#open] = nil
    else
      parent.at_key = parent.keys and not parent.at_key
      if event.type == "MAPPING_START" or event.type == "SEQUENCE_START" then
        open[#open + 1] = { keys = event.type == "MAPPING_START" and {} }
      elseif event.type == "SCALAR" and parent.at_key then
        if parent.keys[event.value] then
          return event.value, event.start_mark.line + 1
        end
        parent.keys[event.value] = true
      end
    end
  end
end

---libyaml's time grows with the square of the depth.
---@param text string
---@return boolean
local function nests_too_deeply(text)
  local depth = 0
  for event in require("yaml").parser(text) do
    depth = depth + (event.type:find("_START$") and 1 or event.type:find("_END$") and -1 or 0)
    if depth > DEEPEST + 2 then -- the stream and the document count too
      return true
    end
  end
  return false
end

---@param text string
---@return any value, string? message, gpumem.Kind? kind
local function parse_yaml(text)
  local found, lyaml = pcall(require, "lyaml")
  if not found then
    return values.fail("Unsupported", "reading YAML needs lyaml (the Debian package lua-yaml); "
      .. "JSON does not")
  end
  if select(2, pcall(nests_too_deeply, text)) == true then
    return values.fail("Corrupt", "it nests more than %d deep", DEEPEST)
  end
  local parsed, documents = pcall(lyaml.load, text, { all = true, implicit_scalar = plain_scalar })
  if not parsed then
    return values.fail("Corrupt", "%s", (tostring(documents):gsub("^(%d+):%d+:", "near line %1:")))
  elseif #documents > 1 then
    return values.fail("Corrupt", "it holds %d YAML documents, not one", #documents)
  elseif type(documents[1]) ~= "table" or documents[1] == NULL then
    return nil
  end
  local key, line = repeated_key(text)
  if key then
    return values.fail("Corrupt", "line %d: duplicate field '%s'", line, key)
  end
  drop_nulls(documents[1])
  return documents[1]
end

---@param path string
---@return table? fields, string? message, gpumem.Kind? kind
return function(path)
  local text, message, kind = files.read_text(path, LARGEST_FILE)
  if not text then
    return nil, message, kind
  end
  local ending = path:lower():match("%.(%a+)$")
  local is_json = ending == "json" or ending ~= "yaml" and ending ~= "yml" and text:find("^%s*{")
  local given
  given, message, kind = (is_json and internal.json.decode or parse_yaml)(text)
  if message then
    return values.fail_about(path, message, kind)
  elseif type(given) ~= "table" or given[1] ~= nil then
    return values.fail("Corrupt", "%s: it holds no fields, such as method or pattern", path)
  end
  return given
end
