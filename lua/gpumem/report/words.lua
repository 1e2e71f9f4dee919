-- Wording that a report shares with the command line.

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

return words
