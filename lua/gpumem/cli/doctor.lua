-- gpumem doctor: what this machine has, what to do about the rest, and how its device answers.

local devices = require "gpumem.doctor.devices"
local gpumem = require "gpumem"
local parts = require "gpumem.doctor.parts"
local probe = require "gpumem.doctor.probe"
local progress = require "gpumem.cli.progress"

local WIDTH = 100

local command = {
  name = "doctor",
  summary = "Check the driver, the devices and the optional libraries.",
  prefers_gpu = true,
}

function command.configure(parser)
  parser:flag("--probe", "Also compare the device with the simulator where CUDA is unclear.")
  parser:option("--timeout", "For each check and each question.", "30"):argname("<seconds>")
end

---@param result table
---@param timeout number
---@param driver gpumem.doctor.Driver?
local function add_probe(result, timeout, driver)
  local update, _ <close> = progress("probing " .. result.device)
  local answers, message = probe.run(timeout, result.device, driver, update)
  result.probe = answers
  if not answers then
    table.insert(result.checks, { name = "probe", status = "broken", detail = message,
      advice = "On a slow machine, raise --timeout." })
  end
end

---@param result table
---@return boolean
local function has_passed(result)
  for _, check in ipairs(result.checks) do
    if check.status == "broken" then
      return false
    end
  end
  for _, entry in ipairs(result.probe or {}) do
    if probe.is_trouble(entry) then
      return false
    end
  end
  return true
end

---@param result table
---@param timeout number
---@param args table
local function examine(result, timeout, args)
  local driver_check, driver = devices.check_driver(timeout)
  local checks = result.checks
  table.insert(checks, driver_check)
  for position, gpu in ipairs(driver and driver.gpus or {}) do
    table.insert(checks, devices.check_gpu(position - 1, gpu))
  end
  local default_check, default = devices.check_default(driver_check, driver)
  table.insert(checks, default_check)

  local name = args.device or default
  local gpu = name and devices.gpu_named(driver, name)
  local trial = name and devices.check_trial(timeout, name, gpu)
  local works = trial and trial.status == "ok"
  checks[#checks + 1] = trial
  table.insert(checks,
    parts.check_nvrtc(timeout, works and name or "cpu", driver, works and gpu or nil))
  table.insert(checks, parts.check_blas(timeout))
  table.insert(checks, parts.check_yaml())
  table.insert(checks, parts.check_cache())

  result.driver, result.default_device, result.device = driver, default, name
  -- A GPU that failed its trial is still asked, since the answers may show why.
  if args.probe and (works or gpu) then
    add_probe(result, timeout, driver)
  end
end

function command.run(args)
  local timeout = tonumber(args.timeout)
  if not timeout or timeout <= 0 then
    return nil, ("--timeout must be a number of seconds above 0, not '%s'"):format(args.timeout)
  elseif args.device and not devices.parse(args.device) then
    return nil, ("no device is named '%s'; use cuda, cuda:N, cpu or sim"):format(args.device)
  end
  local result = { version = gpumem.version, checks = { parts.check_workers(timeout) } }
  if has_passed(result) then
    examine(result, timeout, args)
  end
  result.passed = has_passed(result)
  return result, result.passed
end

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
    local label = ("%-9s"):format(probe.is_trouble(entry) and entry.status:upper() or entry.status)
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
end

function command.show(result, args)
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

return command
