-- Starts the runs of a program for a sweep, and keeps the log and the charts of one of them.

local Facts = require "gpumem.report.facts"
local attempt = require "gpumem.exec.attempt"
local faults = require "gpumem.scenario.faults"
local files = require "gpumem.internal.files"
local values = require "gpumem.internal.values"
local words = require "gpumem.internal.words"

local internal = require("gpumem")._internal

---@class gpumem.exec.Launcher
---@field name string
---@field device_name string
---@field private program string[]
---@field private options gpumem.exec.Options
---@field private runs integer
---@field private has_failed boolean
local Launcher = {}
Launcher.__index = Launcher

---@param flags string[] Those that choose the run.
---@return string? command Nil if no flag can say what was injected.
function Launcher:command(flags)
  local options, parts = self.options, {}
  local function add(text)
    parts[#parts + 1] = text or nil
  end
  add(options.cwd and ("cd %s &&"):format(words.for_shell(options.cwd)))
  for position, name in ipairs(values.sorted_keys(options.env or {})) do
    add((position == 1 and "env " or "") .. words.for_shell(name .. "=" .. options.env[name]))
  end
  add("gpumem exec " .. table.concat(flags, " "))
  add(options.memory and "--memory " .. words.for_shell(tostring(options.memory)))
  add(options.allow_leaks and "--allow-leaks")
  add("--")
  for _, word in ipairs(self.program) do
    add(words.for_shell(word))
  end
  return not options.inject and table.concat(parts, " ") or nil
end

---The first process has the name that was given, and the next ones NAME.2.csv and so on.
---@param target string
---@param paths string[]
---@return string? failure
local function copy_logs(target, paths)
  local stem, extension = target:match("^(.+)(%.[^./]+)$")
  for number, path in ipairs(paths) do
    local name = number == 1 and target
      or ("%s.%d%s"):format(stem or target, number, extension or "")
    local file <close>, message = internal.files.stage(name)
    local done = file
    if done then
      done, message = file:append_file(path)
    end
    if done then
      done, message = file:commit()
    end
    if not done then
      return "the log was not written: " .. message
    end
  end
end

---@param verdict gpumem.exec.Verdict
---@param paths string[]
---@param seed integer
---@return gpumem.report.Observation
local function observe(verdict, paths, seed)
  local facts, packed, busiest = Facts.new("Run"), nil, nil
  for _, path in ipairs(paths) do
    local trace = require("gpumem.trace").load(path)
    if trace and (not busiest or internal.describe_trace(trace).events
      > internal.describe_trace(busiest).events) then
      busiest = trace
    end
  end
  if busiest then
    local charted, outcome = require("gpumem.report.sources").chart(facts, busiest)
    packed = charted and outcome
  end
  if not packed then
    facts:note("There are no charts: the program allocated no device memory.")
  elseif #paths > 1 then
    facts:note("The charts are of the busiest of %d processes.", #paths)
  end
  for _, finding in ipairs(verdict.findings) do
    facts:add_finding(finding)
  end
  return { facts = facts, packed = packed or "", seed = seed, failed = #verdict.problems > 0 }
end

---@param order table As a scenario's launcher gets it.
---@param timeout? number
---@return gpumem.scenario.Verdict? verdict
---@return string? message
---@return gpumem.Kind? kind Beside a verdict, Timeout if that ended it.
function Launcher:run(order, timeout)
  local options = self.options
  self.runs = self.runs + 1
  local verdict, message, kind = attempt(self.program, options, {
    seed = order.seed, fault = order.fault, timeout = timeout, is_quiet = self.runs > 1,
    log = (options.log or ""):find("%.jsonl$") and "jsonl" or "csv",
    take_logs = function(verdict, paths)
      if not self.has_failed and (self.runs == 1 or #verdict.problems > 0) then
        self.has_failed = #verdict.problems > 0
        verdict.observed = observe(verdict, paths, order.seed)
        verdict.problems[#verdict.problems + 1] = options.log and copy_logs(options.log, paths)
      end
    end,
  })
  if not verdict then
    return nil, message, kind
  end
  if order.count_calls then
    verdict.tally = faults.tally {}
    faults.book(verdict.tally, "(program)", faults.allocations_among(verdict.calls))
  end
  verdict.details = { findings = verdict.findings, leaks = verdict.leaks }
  return verdict, nil, verdict.timed_out and "Timeout" or nil
end

---@param program string[]
---@param options gpumem.exec.Options
---@return gpumem.exec.Launcher? launcher, string? message, gpumem.Kind? kind
return function(program, options)
  for _, path in ipairs { options.log or false, options.report or false } do
    local _, identity = internal.files.identify(path or "")
    if path and internal.files.identify(path)
      and identity == select(2, internal.files.identify(program[1])) then
      return values.fail("InvalidArgument", "writing %s would replace the program", path)
    elseif path then
      files.make_folders((files.split(path)))
      local trial <close>, message, kind = internal.files.stage(path)
      if not trial then
        return nil, message, kind
      end
    end
  end
  local launcher = setmetatable({
    name = program[1]:match("[^/]*$"), device_name = "sim", program = program, options = options,
    runs = 0, has_failed = false,
  }, Launcher)
  return launcher
end
