-- Puts each open question about the driver to a device and to the simulator.

local apart = require "gpumem.doctor.apart"
local devices = require "gpumem.doctor.devices"
local gpumem = require "gpumem"

local internal = gpumem._internal

---@class gpumem.doctor.Answer
---@field name string
---@field question string
---@field relied_on boolean
---@field status "same"|"differs"|"skipped"|"failed"
---@field answer string Or why there is none.
---@field simulator string
---@field seconds number

local FIRST_VERSION_TO_REPORT_MPS = 12030

-- A device that hangs this often is not worth waiting for again.
local MOST_TIMEOUTS = 3

local probe = {}

local function ask(position, backend, ordinal)
  return require("gpumem")._internal.doctor.ask(position, backend, ordinal)
end

local function ask_simulator()
  local doctor, answers = require("gpumem")._internal.doctor, {}
  for position in ipairs(doctor.questions()) do
    answers[position] = assert(doctor.ask(position, "sim", 0))
  end
  return answers
end

---@param driver gpumem.doctor.Driver
---@return boolean
function probe.may_be_under_mps(driver)
  for _, gpu in ipairs(driver.gpus) do
    if gpu.mps then
      return true
    end
  end
  local pipes = os.getenv("CUDA_MPS_PIPE_DIRECTORY") or "/tmp/nvidia-mps"
  return driver.version < FIRST_VERSION_TO_REPORT_MPS
    and internal.files.identify(pipes .. "/control") ~= nil
end

---Without persistence mode, a GPU that no process holds takes seconds to start for each question.
---This process makes no context, so a GPU in exclusive mode stays free.
---@param timeout number
---@return gpumem.Worker?
local function keep_driver_loaded(timeout)
  local worker = gpumem.worker { timeout = timeout }
  if worker then
    worker:call(function()
      require("gpumem")._internal.doctor.driver()
    end)
  end
  return worker
end

---@param entry gpumem.doctor.Answer
---@param answer string?
---@param message string?
---@param kind gpumem.Kind?
local function take_down(entry, answer, message, kind)
  entry.answer = answer or tostring(message)
  if answer then
    entry.status = answer == entry.simulator and "same" or "differs"
  else
    entry.status = kind == "Unsupported" and "skipped" or "failed"
  end
end

---@param entry gpumem.doctor.Answer
---@return boolean
function probe.is_problem(entry)
  return entry.status == "failed" or entry.status == "differs" and entry.relied_on
end

---@param timeout number For each question.
---@param device_name string
---@param driver gpumem.doctor.Driver?
---@param progress? fun(done: number, total: number, remark: string?)
---@return gpumem.doctor.Answer[]? answers, string? message
function probe.run(timeout, device_name, driver, progress)
  local expected, message = apart(timeout, ask_simulator)
  if not expected then
    return nil, "the simulator did not answer: " .. tostring(message)
  end
  local backend, ordinal = devices.parse(device_name)
  local _ <close> = backend == "cuda" and keep_driver_loaded(timeout) or nil
  local spares_others = backend == "cuda" and driver and probe.may_be_under_mps(driver)
  local answers, timeouts, reason_to_stop = internal.doctor.questions(), 0, nil
  for position, entry in ipairs(answers) do
    if progress then
      progress(position - 1, #answers, entry.name)
    end
    local started = internal.clock()
    local excuse = reason_to_stop
      or entry.faults and spares_others and "under MPS, a fault would end other clients' work"
    entry.simulator, entry.faults = expected[position], nil
    if excuse then
      entry.status, entry.answer = "skipped", excuse
    else
      local answer, why, kind = apart(timeout, ask, position, backend, ordinal)
      take_down(entry, answer, why, kind)
      timeouts = timeouts + (kind == "Timeout" and 1 or 0)
      reason_to_stop = position == 1 and not answer and "the device failed the first question"
        or timeouts == MOST_TIMEOUTS and ("%d questions have timed out"):format(timeouts)
    end
    entry.seconds = math.floor((internal.clock() - started) * 1000) / 1000
  end
  return answers
end

return probe
