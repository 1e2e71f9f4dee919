-- GPT-2's byte-pair encoding. Its files spell each byte as one printable character.

local spelling, bytes, unprintable = {}, {}, 0
for byte = 0, 255 do
  local printable = (byte > 32 and byte < 127) or (byte > 160 and byte ~= 173)
  local character = utf8.char(printable and byte or 256 + unprintable)
  unprintable = unprintable + (printable and 0 or 1)
  spelling[string.char(byte)], bytes[character] = character, string.char(byte)
end

---Lua has no Unicode tables. Outside ASCII, all but the main ranges of symbols count as letters.
---@param character string
---@return string stand_in ASCII of the same class and length.
local function classify(character)
  local code = utf8.codepoint(character)
  local symbol = code < 0xC0 or code == 0xD7 or code == 0xF7 or (code >= 0x2000 and code < 0x3005)
    or (code >= 0xFE00 and code < 0xFF10) or (code >= 0x1F000 and code < 0x20000)
  return (symbol and "#" or "x"):rep(#character)
end

local WORDS = { "^'[stmd]", "^'[rv]e", "^'ll", "^ ?%a+", "^ ?%d+", "^ ?[^%s%w]+", "^%s+$",
  "^(%s+)%s", "^%s" }

---@param vocabulary string The text of vocab.json.
---@param merges string The text of merges.txt.
---@return fun(text: string): integer[] encode, fun(id: integer): string decode
return function(vocabulary, merges)
  local ids, tokens, ranks = {}, {}, {}
  for escaped, id in vocabulary:gmatch('"(..-)": ?(%d+)') do
    local token = escaped:gsub("\\(.)(%x?%x?%x?%x?)", function(first, digits)
      return first == "u" and utf8.char(tonumber(digits, 16)) or first .. digits
    end)
    ids[token], tokens[tonumber(id)] = tonumber(id), token
  end
  for rank, pair in merges:gmatch("()\n([^\r\n]+)") do ranks[pair] = rank end

  ---@param word string
  ---@param list integer[] Gets the word's ids.
  local function append(word, list)
    local parts = {}
    for i = 1, #word do parts[i] = spelling[word:sub(i, i)] end
    repeat
      local best, at = math.huge, nil
      for i = 1, #parts - 1 do
        local rank = ranks[parts[i] .. " " .. parts[i + 1]]
        if rank and rank < best then best, at = rank, i end
      end
      if at then parts[at] = parts[at] .. table.remove(parts, at + 1) end
    until not at
    for _, part in ipairs(parts) do list[#list + 1] = assert(ids[part], "vocab.json is cut") end
  end

  return function(text)
    local list = {}
    for part in (text .. "<|endoftext|>"):gmatch("(.-)<|endoftext|>") do
      local classes, at = part:gsub("[\xC2-\xF4][\x80-\xBF]*", classify), 1
      while at <= #part do
        local word
        for _, pattern in ipairs(WORDS) do word = word or classes:match(pattern, at) end
        append(part:sub(at, at + #word - 1), list)
        at = at + #word
      end
      list[#list + 1] = assert(ids["<|endoftext|>"], "vocab.json is cut")
    end
    list[#list] = nil
    return list
  end, function(id) return (tokens[id]:gsub(utf8.charpattern, bytes)) end
end
