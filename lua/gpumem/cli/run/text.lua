-- What `gpumem run` prints for a person.

local values = require "gpumem.internal.values"
local words = require "gpumem.internal.words"

local count, printable = words.count, words.printable

local REPEATS_SHOWN = 5

local text = {}

---Puts together the failures whose messages differ only in their numbers, lines of Lua apart.
---@param failures gpumem.scenario.Failure[]
---@return gpumem.scenario.Failure[][]
local function group_alike(failures)
  local groups, by_shape = {}, {}
  for _, failure in ipairs(failures) do
    local shape = failure.message:gsub("([^:%d])%d[%d.,]*", "%1#"):gsub("[KMG]iB", "B")
    if not by_shape[shape] then
      by_shape[shape] = {}
      table.insert(groups, by_shape[shape])
    end
    table.insert(by_shape[shape], failure)
  end
  return groups
end

---@param lines string[]
---@param group gpumem.scenario.Failure[]
---@param args table
local function add_failures(lines, group, args)
  local first = group[1]
  table.insert(lines, ("FAILED %s on %s, seed %d%s%s"):format(printable(args.scenario), args.device,
    first.seed, first.phase and (", phase '%s'"):format(printable(first.phase)) or "",
    first.fail and ", with " .. first.fail .. " made to fail" or ""))
  table.insert(lines, "  " .. first.message:gsub("\n", "\n  "))
  table.insert(lines, "To repeat it: " .. first.command)
  lines[#lines + 1] = #group > 1 and count(#group - 1, "more run") .. " failed like that:" or nil
  for i = 2, math.min(#group, 1 + REPEATS_SHOWN) do
    table.insert(lines, "  " .. group[i].command)
  end
  lines[#lines + 1] = #group > 1 + REPEATS_SHOWN and "  ... (--json lists them all)" or nil
end

---One line for each phase, over all seeds.
---@param lines string[]
---@param skipped table[]
local function add_skipped(lines, skipped)
  local phases, by_name = {}, {}
  for _, entry in ipairs(skipped) do
    if not by_name[entry.phase] then
      by_name[entry.phase] = {}
      table.insert(phases, entry.phase)
    end
    local calls = by_name[entry.phase]
    calls[entry.call] = (calls[entry.call] or 0) + entry.skipped
  end
  table.insert(lines, #phases == 0 and "Skipped none."
    or "Skipped the uses between the first and the last 8 of a phase:")
  for _, phase in ipairs(phases) do
    local parts = {}
    for i, call in ipairs(values.sorted_keys(by_name[phase])) do
      parts[i] = ("%d %s"):format(by_name[phase][call], call)
    end
    table.insert(lines, ("  %s: %s"):format(printable(phase), table.concat(parts, ", ")))
  end
end

---@param lines string[]
---@param summary gpumem.scenario.FailEach
local function add_fail_each(lines, summary)
  table.insert(lines, ("Made %s fail, one in each run."):format(
    count(summary.injected, "driver call")))
  add_skipped(lines, summary.skipped)
  if summary.unreached > 0 then
    table.insert(lines, ("%s took another path, as threads may, and never came to the call.")
      :format(count(summary.unreached, "run")))
  end
end

---@param result gpumem.scenario.Result
---@param args table
---@return string
function text.show(result, args)
  local lines = {}
  for _, group in ipairs(group_alike(result.failures)) do
    add_failures(lines, group, args)
    lines[#lines + 1] = result.runs > 1 and "" or nil
  end
  if result.fail_each and (result.passed or result.fail_each.injected > 0) then
    add_fail_each(lines, result.fail_each)
  elseif result.fail_each then
    table.insert(lines, "Made no driver call fail, since the run fails without that.")
  end
  if result.passed then
    table.insert(lines, ("PASSED %s on %s, %s%s"):format(printable(args.scenario), args.device,
      args.seeds and count(args.seeds, "seed") or "seed " .. (args.seed or 0),
      args.fail and ", with " .. args.fail .. " made to fail" or ""))
  elseif result.runs > 1 then
    table.insert(lines, ("FAILED %d of %d runs"):format(#result.failures, result.runs))
  end
  lines[#lines + 1] = result.report and "Report: " .. printable(result.report)
  return table.concat(lines, "\n")
end

---@param scenarios { name: string, summary: string, params: table<string, any>? }[]
---@return string
function text.list(scenarios)
  local lines = {}
  for _, scenario in ipairs(scenarios) do
    local settings = {}
    for i, key in ipairs(values.sorted_keys(scenario.params or {})) do
      settings[i] = ("%s=%s"):format(key, scenario.params[key])
    end
    table.insert(lines, scenario.name .. "\n  " .. scenario.summary)
    lines[#lines + 1] = #settings > 0 and "  " .. table.concat(settings, " ") or nil
  end
  return table.concat(lines, "\n")
end

return text
