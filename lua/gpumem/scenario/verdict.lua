-- Decides what was wrong with a run, from its account and its audit.

local values = require "gpumem.internal.values"
local words = require "gpumem.internal.words"

local audit = require("gpumem")._internal.audit

local SHOWN = 10

-- In the order in which they are listed. Each takes an entry's origin and its detail.
local ENTRY_WORDING = {
  { "fault", "%s%s; the scenario never saw this fault" },
  { "lost records", "%s%s, and the scenario never asked" },
  { "dropped failure", "%s: a call failed, and its result was dropped: %s" },
  { "failed thread", "%s: nobody joined the thread that was started here, and it failed: %s" },
  { "running thread", "%s: the thread that was started here did not end; join or close it%s" },
}

local INCOMPLETE = "OutOfMemory: the host had too little memory for the checks, or they reached "
  .. "one of the simulator's limits, such as GPUMEM_CHECK_MEMORY; they may have missed a bug"

local UNRELATED = "The scenario went on after the call that was made to fail, and that error came "
  .. "later. Check each result, and pass a failure's message on."

---@class gpumem.scenario.Verdict
---@field problems string[] Empty if it passed.
---@field phase? string
---@field isolate? boolean
---@field tally? gpumem.scenario.Tally
---@field fault_was_reached? boolean
---@field excused? string The error on which the injected failure stopped it.
---@field other_error? string One that followed the injected failure, but does not come from it.
---@field observed? gpumem.report.Observation
---@field details? table More fields for its failure.

---@param account gpumem.scenario.Account
---@return table[] findings Each also has `expected`, and `phase` if it was found in one.
---@return table<string, integer> counts By kind, listed or not.
local function findings_of(account)
  local findings, counts = audit.findings()
  local next_span = 1
  for position, finding in ipairs(findings) do
    while account.spans[next_span] and account.spans[next_span].last_finding < position do
      next_span = next_span + 1
    end
    finding.phase = (account.spans[next_span] or account).phase
  end
  for _, finding in ipairs(account.program_findings) do
    counts[finding.kind] = (counts[finding.kind] or 0) + 1
    table.insert(findings, finding)
  end
  for _, finding in ipairs(findings) do
    finding.expected = account.expected[finding.kind] == true
  end
  return findings, counts
end

---@param verdict gpumem.scenario.Verdict
---@param findings table
---@param counts table<string, integer>
---@param expected table<string, boolean>
local function judge_findings(verdict, findings, counts, expected)
  local problems, unshown, unknown = verdict.problems, 0, #findings + (findings.omitted or 0)
  for kind, count in pairs(counts) do
    unshown, unknown = unshown + (expected[kind] and 0 or count), unknown - count
  end
  local shown = 0
  for _, finding in ipairs(findings) do
    if not finding.expected and shown < SHOWN then
      if #problems == 0 then
        verdict.phase = finding.phase
      end
      local elsewhere = finding.phase ~= verdict.phase and finding.phase
      table.insert(problems, words.printable(
        finding.message .. (elsewhere and (" (in phase '%s')"):format(elsewhere) or "")))
      shown, unshown = shown + 1, unshown - 1
    end
  end
  problems[#problems + 1] = unshown > 0 and ("and %d more findings"):format(unshown) or nil
  if unknown > 0 then
    table.insert(problems, INCOMPLETE)
  end
end

---@param problems string[]
---@param is_excused fun(text: string): boolean
local function judge_entries(problems, is_excused)
  local entries = audit.entries()
  for _, wording in ipairs(ENTRY_WORDING) do
    local subject, lines = wording[1], {}
    for _, entry in ipairs(entries) do
      if entry.subject == subject and not is_excused(entry.detail) then
        table.insert(lines, wording[2]:format(entry.origin, entry.detail))
      end
    end
    table.sort(lines)
    table.move(lines, 1, math.min(#lines, SHOWN), #problems + 1, problems)
    problems[#problems + 1] = #lines > SHOWN and ("and %d more"):format(#lines - SHOWN) or nil
  end
end

---@param account gpumem.scenario.Account
---@param mark? string What the messages of the injected failure hold, if the run came to it.
---@return gpumem.scenario.Verdict verdict
---@return table[] findings
return function(account, mark)
  local function is_excused(text)
    return mark ~= nil and text:find(mark, 1, true) ~= nil
  end
  local problems = {}
  local verdict = { problems = problems, phase = account.phase }
  for _, failure in ipairs(account.errors) do
    if is_excused(failure) then
      verdict.excused = verdict.excused or failure
    else
      table.insert(problems, failure)
    end
  end
  if mark and #problems > 0 then
    verdict.other_error = problems[1]
    table.insert(problems, UNRELATED)
  end
  local findings, counts = findings_of(account)
  judge_findings(verdict, findings, counts, account.expected)
  judge_entries(problems, is_excused)
  table.move(account.program_problems, 1, #account.program_problems, #problems + 1, problems)
  table.move(account.problems, 1, #account.problems, #problems + 1, problems)
  for _, kind in ipairs(values.sorted_keys(account.expected)) do
    if (counts[kind] or 0) == 0 and #account.errors == 0 and not mark then
      table.insert(problems, ("expected a finding of kind %s, but there was none"):format(kind))
    end
  end
  return verdict, findings
end
