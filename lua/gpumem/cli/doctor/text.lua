-- The result of `gpumem doctor` in words.

local probe = require "gpumem.doctor.probe"

local WIDTH = 100

---Adds `text` after `start`, folded between words and indented as far as `start` reaches.
---@param lines string[]
---@param start string
---@param text string
local function add_folded(lines, start, text)
  local line
  for word in text:gmatch("%S+") do
    if line and #line + 1 + #word > WIDTH then
      table.insert(lines, line)
      line, start = nil, (" "):rep(#start)
    end
    line = line and line .. " " .. word or start .. word
  end
  table.insert(lines, line or start)
end

---@param lines string[]
---@param answers gpumem.doctor.Answer[]
---@param device string
local function add_answers(lines, answers, device)
  local counts = { same = 0, differs = 0, skipped = 0, failed = 0 }
  local indent = (" "):rep(9)
  for _, entry in ipairs(answers) do
    counts[entry.status] = counts[entry.status] + 1
    local label = ("%-9s"):format(probe.is_problem(entry) and entry.status:upper() or entry.status)
    if entry.status == "same" or entry.status == "skipped" then
      add_folded(lines, label, entry.question .. " " .. entry.answer)
    else
      add_folded(lines, label, entry.question)
      add_folded(lines, ("%s%-11s"):format(indent, device .. ":"), entry.answer)
      add_folded(lines, indent .. "simulator: ", entry.simulator)
    end
    if entry.status == "differs" then
      add_folded(lines, indent, entry.relied_on and "gpumem relies on the simulator's answer."
        or "gpumem is written for either answer.")
    end
  end
  local summary = "\n%d questions to %s: %d like the simulator, %d different, %d skipped, %d failed"
  table.insert(lines,
    summary:format(#answers, device, counts.same, counts.differs, counts.skipped, counts.failed))
  if not device:find("^cuda") then
    table.insert(lines, device .. " is gpumem's own software, so this says nothing of a GPU.")
  end
end

---@param result table
---@param args table
---@return string
return function(result, args)
  local lines = { "gpumem " .. result.version .. "\n" }
  for _, check in ipairs(result.checks) do
    local status = check.status == "broken" and "BROKEN" or check.status
    local start = ("%-9s%-9s"):format(status, check.name)
    add_folded(lines, start, check.detail)
    if check.advice then
      add_folded(lines, (" "):rep(#start), check.advice)
    end
  end
  table.insert(lines, "")
  if result.probe then
    add_answers(lines, result.probe, result.device)
  elseif args.probe then
    table.insert(lines, "Nothing was probed.")
  end
  table.insert(lines,
    result.passed and "Nothing is broken." or "What is marked in capitals needs attention.")
  return table.concat(lines, "\n")
end
