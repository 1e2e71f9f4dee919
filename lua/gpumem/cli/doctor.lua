-- gpumem doctor: what this machine has, what to do about the rest, and how its device answers.

local convert = require "gpumem.cli.convert"
local devices = require "gpumem.doctor.devices"
local gpumem = require "gpumem"
local parts = require "gpumem.doctor.parts"
local probe = require "gpumem.doctor.probe"
local progress_line = require "gpumem.cli.progress"
local values = require "gpumem.internal.values"

---@param command table
local function configure(command)
  command:flag("--probe", "Also compare the device with the simulator where CUDA is unclear.")
  command:option("--timeout", "For each check and each question.", "30"):argname("<seconds>")
    :convert(convert.timeout)
end

---@param result table
---@param timeout number
---@param driver gpumem.doctor.Driver?
local function add_probe(result, timeout, driver)
  local update, _ <close> = progress_line("Probing " .. result.device)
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
    if probe.is_problem(entry) then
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

---@param args table
---@return table? result
---@return boolean|string passed_or_message
---@return gpumem.Kind? kind
local function run(args)
  if args.device and not devices.parse(args.device) then
    return values.fail("InvalidArgument", "no device is named '%s'; use cuda, cuda:N, cpu or sim",
      args.device)
  end
  local result = { version = gpumem.version, checks = { parts.check_workers(args.timeout) } }
  if has_passed(result) then
    examine(result, args.timeout, args)
  end
  result.passed = has_passed(result)
  return result, result.passed
end

---@type gpumem.cli.Command
return {
  name = "doctor",
  summary = "Check the driver, the devices and the optional libraries.",
  prefers_gpu = true,
  configure = configure,
  run = run,
  show = require "gpumem.cli.doctor.text",
}
