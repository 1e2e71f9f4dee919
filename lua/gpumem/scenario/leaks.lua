-- The wording of leaks.

local words = require "gpumem.internal.words"

local format_size = require("gpumem")._internal.format_size

-- A loop that tags each block with its number would otherwise fill the screen.
local GROUPS_SHOWN = 20

---@class gpumem.scenario.Leak One block, or `count` of them with `bytes` in all.
---@field tag string
---@field bytes integer
---@field count? integer
---@field origin? string The line that allocated it.

local leaks = {}

---@param blocks gpumem.scenario.Leak[]
---@return gpumem.scenario.Leak[] groups One for each tag and origin, the most bytes first.
local function group(blocks)
  local groups, keys, by_key = {}, {}, {}
  for _, block in ipairs(blocks) do
    local key = block.tag .. "\0" .. (block.origin or "")
    local found = by_key[key]
    if not found then
      found = { tag = block.tag, origin = block.origin, count = 0, bytes = 0 }
      by_key[key], keys[found], groups[#groups + 1] = found, key, found
    end
    found.count, found.bytes = found.count + (block.count or 1), found.bytes + block.bytes
  end
  table.sort(groups, function(a, b)
    return a.bytes > b.bytes or a.bytes == b.bytes and keys[a] < keys[b]
  end)
  return groups
end

---Adds a line for each tag and origin.
---@param lines string[]
---@param blocks gpumem.scenario.Leak[]
---@param fate string
function leaks.describe(lines, blocks, fate)
  local count, bytes = 0, 0
  for position, leak in ipairs(group(blocks)) do
    if position > GROUPS_SHOWN then
      count, bytes = count + leak.count, bytes + leak.bytes
    else
      lines[#lines + 1] = words.printable(("leak: %s tagged '%s', %s, %s%s"):format(
        words.count(leak.count, "block"), leak.tag, format_size(leak.bytes), fate,
        leak.origin and (" (allocated at %s)"):format(leak.origin) or ""))
    end
  end
  if count > 0 then
    lines[#lines + 1] = ("leak: %s, %s, %s"):format(words.count(count, "more block"),
      format_size(bytes), fate)
  end
end

return leaks
