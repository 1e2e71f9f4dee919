-- Puts a report's page together from the files beside this one.

local files = require "gpumem.internal.files"
local internal = require("gpumem")._internal

-- In the order that they need each other.
local SCRIPTS = {
  "text.js", "unpack.js", "model.js", "axis.js", "plot.js", "timeline.js", "map.js", "gestures.js",
  "flame.js", "sections.js", "main.js",
}

-- require passes the path at which it found this file.
local folder = files.split((select(2, ...)))

---JSON has no way to carry bytes that are not UTF-8, so they are spelled out.
---@param value any
---@return any
local function spell_out(value)
  if type(value) == "table" then
    local copy = {}
    for key, part in pairs(value) do
      copy[key] = spell_out(part)
    end
    return copy
  elseif type(value) ~= "string" then
    return value
  end
  local parts, at = {}, 1
  while true do
    local _, bad = utf8.len(value, at)
    if not bad then
      return table.concat(parts) .. value:sub(at)
    end
    parts[#parts + 1] = value:sub(at, bad - 1) .. ("\\x%02x"):format(value:byte(bad))
    at = bad + 1
  end
end

local page = {}

---@param facts gpumem.report.Facts
---@param packed string The trace, in base64; empty if there is nothing to chart.
---@return string? html, string? message, gpumem.Kind? kind
function page.render(facts, packed)
  local assets = {}
  for position, name in ipairs { "page.html", "style.css", table.unpack(SCRIPTS) } do
    local text, message, kind = files.read_text(folder .. "/" .. name)
    if not text then
      return nil, message, kind
    end
    assets[position] = text
  end
  -- One pass, so that no part can pose as a placeholder; and no "<", so that none ends its element.
  return (assets[1]:gsub("{{(%a+)}}", {
    style = assets[2],
    script = table.concat(assets, "\n", 3),
    facts = internal.json.encode(spell_out(facts)):gsub("<", "\\u003c"),
    packed = packed,
  }))
end

return page
