-- Reads the fields of a config from JSON or YAML.

local EMPTY = require("gpumem.prune.fields").EMPTY
local files = require "gpumem.internal.files"
local internal = require("gpumem")._internal
local values = require "gpumem.internal.values"

local LARGEST_FILE, DEEPEST = 1 << 20, 64

-- A config has about twenty fields. Merge keys can make lyaml's work the square of this.
local MOST_NODES = 1000

local WORDS = {
  [""] = EMPTY, ["~"] = EMPTY, null = EMPTY,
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

local TAGGED_SCALARS = { ["tag:yaml.org,2002:str"] = tostring }
for _, tag in ipairs { "int", "float", "bool", "null" } do
  TAGGED_SCALARS["tag:yaml.org,2002:" .. tag] = plain_scalar
end

local STEPS = { step = true, start_step = true, end_step = true, frequency = true }

---What lyaml would misread in silence.
---@param map { keys: table<string, true>, in_braces: boolean, key: string?, value: string? }
---@param text string A scalar in that mapping.
---@param is_key boolean
---@return string? fault
local function misreading(map, text, is_key)
  if is_key and map.keys[text] then
    return ("duplicate field '%s'"):format(text)
  elseif is_key and map.in_braces and map.value and text:find("^%d") then
    return ("the comma in '%s,%s' ends the value of %s; write numbers as 0.5 and 1000"):format(
      map.value, text, map.key)
  elseif not is_key and STEPS[map.key] and text:find("^[1-9]%d?%d?%.000$") then
    return ("%s is '%s', which may mean %s or %s; write one of those"):format(map.key, text,
      text:sub(1, -5), (text:gsub("%.", "")))
  end
end

---Goes through the text before lyaml builds anything from it.
---@param text string
---@return true? ok, string? message, gpumem.Kind? kind
local function screen(text)
  local open, nodes, anchored = { {} }, 0, {}
  for event in require("yaml").parser(text) do
    local parent = open[#open]
    local opens = event.type == "MAPPING_START" or event.type == "SEQUENCE_START"
    if event.type == "MAPPING_END" or event.type == "SEQUENCE_END" then
      open[#open] = nil
    else
      nodes, parent.at_key = nodes + 1, parent.keys and not parent.at_key
    end
    local scalar = event.type == "SCALAR" and event.value
      or event.type == "ALIAS" and anchored[event.anchor]
    anchored[event.anchor or false] = scalar
    if opens then
      table.insert(open,
        { keys = event.type == "MAPPING_START" and {}, in_braces = event.style == "FLOW" })
    elseif scalar and parent.keys then
      local fault = misreading(parent, scalar, parent.at_key)
      if fault then
        return values.fail("Corrupt", "line %d: %s", event.start_mark.line + 1, fault)
      elseif parent.at_key then
        parent.keys[scalar], parent.key, parent.value = true, scalar, nil
      else
        parent.value = scalar
      end
    end
    if #open > DEEPEST + 1 then -- libyaml's time grows with the square of the depth
      return values.fail("Corrupt", "it nests more than %d deep", DEEPEST)
    elseif nodes > MOST_NODES then
      return values.fail("Unsupported", "it has more than %d keys and values", MOST_NODES)
    end
  end
  return true
end

---@param text string
---@return any value, string? message, gpumem.Kind? kind
local function parse_yaml(text)
  local found, lyaml = pcall(require, "lyaml")
  if not found then
    return values.fail("Unsupported", "reading YAML needs lyaml (the Debian package lua-yaml); "
      .. "JSON does not")
  end
  -- On a fault of syntax lyaml stops at the same place, and says where that is.
  local is_valid, passed, message, kind = pcall(screen, text)
  if is_valid and not passed then
    return nil, message, kind
  end
  local parsed, documents = pcall(lyaml.load, text,
    { all = true, implicit_scalar = plain_scalar, explicit_scalar = TAGGED_SCALARS })
  if not parsed then
    return values.fail("Corrupt", "%s", (tostring(documents):gsub("^(%d+):%d+:", "near line %1:")))
  elseif #documents > 1 then
    return values.fail("Corrupt", "it holds %d YAML documents, not one", #documents)
  end
  return documents[1] ~= EMPTY and documents[1] or nil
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
