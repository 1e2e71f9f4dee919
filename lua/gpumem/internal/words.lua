-- Wording that reports, the command line and messages share.

local words = {}

---@type table<string, { title: string, recorder: string? }>
words.FORMATS = {
  gpumem = { title = "gpumem log", recorder = "the logged resource" },
  pytorch = { title = "PyTorch snapshot", recorder = "PyTorch" },
  rmm = { title = "RMM log", recorder = "RMM" },
  intervals = { title = "interval file" },
}

---@param number integer
---@return string
function words.number(number)
  return (tostring(number):reverse():gsub("%d%d%d", "%0,"):reverse():gsub("^,", ""))
end

---@param number integer
---@param noun string
---@return string
function words.count(number, noun)
  return ("%s %s%s"):format(words.number(number), noun, number == 1 and "" or "s")
end

---@param part number
---@param whole number
---@return string
function words.percent(part, whole)
  return ("%.1f%%"):format(part / whole * 100)
end

---@param bytes string
---@return string
local function escape(bytes)
  return (bytes:gsub(".", function(byte)
    return ("\\x%02x"):format(byte:byte())
  end))
end

---A name from a file is any bytes, and must not steer the terminal.
---@param text string
---@param longest? integer In characters.
---@return string
function words.printable(text, longest)
  text = text:gsub(utf8.len(text) and "\xC2[\x80-\x9F]" or "[\x80-\xFF]", escape)
  text = text:gsub("[\0-\31\127]", escape)
  local cut = longest and utf8.len(text) > longest and utf8.offset(text, longest)
  return cut and text:sub(1, cut - 1) .. "…" or text
end

---@param word string
---@return string quoted As it is, if a shell would leave it so.
function words.for_shell(word)
  return word:find("^[%w_./:=+,@-]+$") and word or "'" .. word:gsub("'", [['\'']]) .. "'"
end

return words
