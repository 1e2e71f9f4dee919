-- Decides what was wrong with one run of a program.

local words = require "gpumem.internal.words"

local format_size = require("gpumem")._internal.format_size

local SHOWN = 10

local NO_LINES = "For lines of source, compile with -g -lineinfo, and install libdw."
local WAITING = ", and was waiting for the host function queued at %s; other threads' CUDA calls "
  .. "wait meanwhile"

---@class gpumem.exec.Verdict: gpumem.scenario.Verdict
---@field findings { kind: string, message: string }[]
---@field leaks gpumem.exec.Leak[]
---@field others string[] The problems that are no findings.
---@field calls table<string, integer>
---@field gave_up? string The injected failure after which it exited with an error.
---@field timed_out? boolean

---@param lines string[]
---@param items table[]
---@param noun string
---@param word fun(item: table): string
local function list(lines, items, noun, word)
  for i = 1, math.min(#items, SHOWN) do
    table.insert(lines, words.printable(word(items[i])))
  end
  lines[#lines + 1] = #items > SHOWN and ("and %d more %s"):format(#items - SHOWN, noun) or nil
end

---@param leak gpumem.exec.Leak
---@return string
local function word_leak(leak)
  return ("leak: %s, %s, never freed (allocated at %s%s)"):format(words.count(leak.blocks, "block"),
    format_size(leak.bytes), leak.where, leak.callers and ", from " .. leak.callers or "")
end

---A fault is a finding too, unless it is the illegal address that one already explains.
---@param journal gpumem.exec.Journal
local function add_fault(journal)
  local is_explained = false
  for _, finding in ipairs(journal.findings) do
    is_explained = is_explained or finding.kind == "OutOfBounds" or finding.kind == "UseAfterFree"
  end
  if journal.fault and not (is_explained and journal.fault:find("^CUDA_ERROR_ILLEGAL_ADDRESS")) then
    table.insert(journal.findings, { kind = "Fault", message = "Fault: " .. journal.fault })
  end
end

---@param ending string The supervisor's reply.
---@param journal gpumem.exec.Journal
---@param timeout? number
---@return string? problem
local function word_ending(ending, journal, timeout)
  local how, detail = ending:match("^(%a+) ?(.*)$")
  if how == "timeout" then
    return ("Timeout: the program ran for over %g seconds%s"):format(timeout,
      journal.waiting and WAITING:format(journal.waiting) or "")
  elseif how == "signal" then
    return ("Crashed: the program died of signal %s%s"):format(detail,
      (journal.crash or "") ~= "" and " at " .. journal.crash or "")
  end
  return detail ~= "0" and "the program exited with status " .. detail or nil
end

---@param ending string
---@param journal gpumem.exec.Journal
---@param options gpumem.exec.Options
---@param timeout? number
---@return gpumem.exec.Verdict
return function(ending, journal, options, timeout)
  add_fault(journal)
  local others, bad_ending = {}, word_ending(ending, journal, timeout)
  -- To give up on a failed call is no bug, and what is left over then is no leak.
  local gave_up = journal.injected and bad_ending and ending:find("^exit") and not journal.fault
  local leaks = (options.allow_leaks or bad_ending or journal.fault) and {} or journal.leaks
  list(others, journal.unsupported, "calls", function(use)
    return ("Unsupported: gpumem cannot run %s%s, so the run cannot pass"):format(use.call,
      use.where ~= "" and (" (%s)"):format(use.where) or "")
  end)
  list(others, journal.problems, "problems", tostring)
  list(others, leaks, "leaks", word_leak)
  others[#others + 1] = not gave_up and bad_ending and words.printable(bad_ending) or nil
  for _, process in ipairs((gave_up or not bad_ending) and journal.processes or {}) do
    others[#others + 1] = not process.has_ended and words.printable(("the process '%s' crashed, "
      .. "was killed, called exec or outlived the program, so its last work went unchecked%s")
      :format(process.name, journal.crash and "; it may have died at " .. journal.crash or ""))
      or nil
  end

  local problems = {}
  list(problems, journal.findings, "findings", function(finding) return finding.message end)
  table.move(others, 1, #others, #problems + 1, problems)
  if table.concat(problems):find("+0x", 1, true) then
    table.insert(problems, NO_LINES)
  end
  if journal.injected and #problems > 0 then
    table.insert(problems, words.printable("The call that failed: " .. journal.injected))
  end
  return {
    problems = problems, others = others, findings = journal.findings, leaks = leaks,
    calls = journal.calls, gave_up = gave_up and words.printable(journal.injected) or nil,
  }
end
