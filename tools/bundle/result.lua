-- The result file: a verdict, the machine, a line for each step, and then what the steps printed.

local json = require("gpumem")._internal.json
local tables = require "bench.harness.tables"

---@class bundle.Run
---@field machine bundle.Machine
---@field steps bundle.Step[]
---@field only? string
---@field seconds? number Once it is over.

local result = {}

---@param step bundle.Step
---@return string
function result.line(step)
  local line = ("%-10s %-42s %7s  %s"):format(step.outcome or "NOT RUN", step.name,
    step.seconds and ("%.1f s"):format(step.seconds) or "", step.remark or "")
  return (line:gsub("\n", " "):gsub(" +$", ""))
end

---@param run bundle.Run
---@return string verdict, boolean passed
function result.verdict(run)
  local good, machine = { passed = 0, skipped = 0 }, run.machine
  for _, step in ipairs(run.steps) do
    if good[step.outcome] then
      good[step.outcome] = good[step.outcome] + 1
    end
  end
  local bad = #run.steps - good.passed - good.skipped
  local passed = machine.has_gpu and bad == 0 and good.passed > 0
  local where = machine.is_hardware and "on hardware."
    or (machine.has_gpu and "on the stand-in driver." or "for want of a GPU.")
    .. " This is no hardware result."
  return ("%s %s\nSteps%s: %d passed, %d skipped, %d failed or not run%s."):format(
    not run.seconds and "UNFINISHED" or passed and "PASSED" or "FAILED", where,
    run.only and (" with '%s' in their names"):format(run.only) or "", good.passed, good.skipped,
    bad, run.seconds and (", in %.0f s"):format(run.seconds) or ""), passed
end

---The rows ran one at a time. This is what one run of them all would have printed.
---@param steps bundle.Step[]
---@return table?
local function merge_benchmarks(steps)
  local all
  for _, step in ipairs(steps) do
    local row = step.benchmarks
    if row and all then
      table.move(row.cases, 1, #row.cases, #all.cases + 1, all.cases)
      all.failures, all.seconds = all.failures + row.failures, all.seconds + row.seconds
    elseif row then
      all = json.decode(json.encode(row))
    end
  end
  return all
end

---@param run bundle.Run
---@return string
local function render(run)
  local lines = { result.verdict(run) .. "\n" }
  for _, fact in ipairs(run.machine.facts) do
    table.insert(lines, ("%-10s %s"):format(table.unpack(fact)))
  end
  table.insert(lines, "")
  for _, step in ipairs(run.steps) do
    table.insert(lines, result.line(step))
  end
  local function add_section(title, text)
    if text:find("%S") then
      table.insert(lines, ("\n==== %s\n\n%s"):format(title, text:gsub("\n+$", "")))
    end
  end
  local benchmarks = merge_benchmarks(run.steps)
  add_section("The benchmarks", benchmarks and tables.show(benchmarks) or "")
  for _, step in ipairs(run.steps) do
    add_section(step.name, step.text or "")
  end
  if benchmarks then
    add_section("The benchmarks, for ./run bench --show", json.encode(benchmarks))
  end
  return table.concat(lines, "\n") .. "\n"
end

---@param path string
---@param run bundle.Run
---@return boolean? written, string? message
function result.write(path, run)
  local text = render(run)
  local file, message = io.open(path, "w")
  if not file then
    return nil, message
  end
  local written, why = file:write(text)
  local closed, why_not = file:close()
  return written and closed, ("%s: %s"):format(path, why or why_not)
end

return result
