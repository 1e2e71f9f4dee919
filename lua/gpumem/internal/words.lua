-- Wording that reports, the command line and messages share.

local is_utf8 = require("gpumem")._internal.is_utf8

local words = {}

---@type table<string, { title: string, recorder: string? }>
words.FORMATS = {
  gpumem = { title = "gpumem log", recorder = "the logged resource" },
  pytorch = { title = "PyTorch snapshot", recorder = "PyTorch" },
  profiler = { title = "PyTorch profiler trace", recorder = "PyTorch" },
  list = { title = "list of events" },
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

-- The controls of ASCII and Latin-1 but for tab and line feed, and those that reorder a line.
local CONTROLS = {
  "[^\t\n -~\128-\255]", "\xC2[\x80-\x9F]", "\xE2\x80[\xA8-\xAE]", "\xE2\x81[\xA6-\xA9]",
}

---@param text string In UTF-8.
---@param replace fun(character: string): string
---@return string
function words.replace_controls(text, replace)
  for _, pattern in ipairs(CONTROLS) do
    text = text:gsub(pattern, replace)
  end
  return text
end

---Text that cannot steer a terminal. It keeps its tabs and its lines.
---@param text string Any bytes.
---@return string
function words.printable_lines(text)
  return (text:gsub("[^\n]+", function(line)
    return words.replace_controls(is_utf8(line) and line or line:gsub("[\x80-\xFF]", escape),
      escape)
  end))
end

---The same on one line, so that a name cannot pass for a line of ours.
---@param text string Any bytes.
---@param longest? integer In characters.
---@return string
function words.printable(text, longest)
  text = words.printable_lines(text):gsub("[\t\n]", escape)
  local count, cut = 0, nil
  for start in (longest and text or ""):gmatch("()[^\x80-\xBF]") do
    if cut then
      return text:sub(1, cut - 1) .. "…"
    end
    count = count + 1
    cut = count == longest and start or nil
  end
  return text
end

---@param word string
---@return string quoted As it is, if a shell would leave it so. It is safe to print.
function words.for_shell(word)
  if word:find("^[A-Za-z0-9_./:=+,@-]+$") then
    return word
  elseif words.printable(word) == word then
    return "'" .. word:gsub("'", [['\'']]) .. "'"
  end
  -- A shell drops the line feeds that end a command's output, so those stay as they are.
  local body, ending = word:match("^(.-)(\n*)$")
  body = body:gsub("[^A-Za-z0-9_./:=+,@ ]", function(byte)
    return ("\\%03o"):format(byte:byte())
  end)
  return ("\"$(printf '%s')%s\""):format(body, ending)
end

---The value as the command reads it back. That knows no locale, though the caller may have set one.
---@param value any
---@return string
function words.as_argument(value)
  if math.type(value) ~= "float" then
    return tostring(value)
  end
  local text = ("%.15g"):format(value)
  text = tonumber(text) == value and text or ("%.17g"):format(value)
  return (text:gsub("[^0-9a-z+-]+", "."):gsub("inf", "1e999"))
end

return words
