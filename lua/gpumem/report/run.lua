-- The facts of a scenario's result: its verdict and failures, around the run that was observed.

local Facts = require "gpumem.report.facts"
local history = require "gpumem.report.history"
local words = require "gpumem.internal.words"

local MOST_FAILURES = 100

---@param failure gpumem.scenario.Failure
---@return gpumem.report.Entry
local function entry_of(failure)
  return {
    title = ("Seed %d%s%s"):format(failure.seed,
      failure.phase and (", in phase '%s'"):format(failure.phase) or "",
      failure.fail and (", with %s made to fail"):format(failure.fail) or ""),
    message = failure.message,
    command = failure.command,
  }
end

---@param result gpumem.scenario.Result
---@return gpumem.report.Facts facts, string packed
return function(result)
  local run = history.of_run(result) or {}
  local observed = run.observed
  local facts = observed and Facts.copy(observed.facts) or Facts.new("Run")
  facts.title = run.name or facts.title
  facts.subtitle = words.count(result.runs, "run") .. (run.device and " on " .. run.device or "")
  facts.verdict = { passed = result.passed, text = result.passed and "Passed" or "Failed" }
  if result.runs > 1 then
    facts:tile("Runs", words.number(result.runs), words.number(#result.failures) .. " failed")
  end
  for position = 1, math.min(#result.failures, MOST_FAILURES) do
    facts.failures[position] = entry_of(result.failures[position])
  end
  if #result.failures > MOST_FAILURES then
    facts:note("Left out %s.", words.count(#result.failures - MOST_FAILURES, "more failure"))
  end
  if not observed then
    facts:note("There are no charts: no run left any records.")
    return facts, ""
  end
  local which = result.runs == 1 and ""
    or observed.failed and "; shown is the first that failed" or "; shown is the first"
  facts.subtitle = ("%s%s, with seed %d"):format(facts.subtitle, which, observed.seed)
  if result.runs > 1 and not result.passed and not observed.failed then
    facts:note("The first run that failed left no records, so the charts are of one that passed.")
  end
  if observed.failed and facts.failures[1] then
    facts.failures[1].moment = observed.moment
  end
  return facts, observed.packed
end
