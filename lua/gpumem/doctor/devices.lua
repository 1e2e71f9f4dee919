-- The doctor's checks of the driver, the GPUs, the default device and the device in question.

local apart = require "gpumem.doctor.apart"
local internal = require("gpumem")._internal

---@class gpumem.doctor.Check
---@field name string
---@field status "ok"|"missing"|"broken" What is missing costs a feature; what is broken is a fault.
---@field detail string
---@field advice? string

---@class gpumem.doctor.Gpu
---@field name string
---@field total_bytes integer
---@field capability integer 86 for 8.6.
---@field exclusive boolean
---@field prohibited boolean
---@field virtual_memory boolean
---@field memory_pools boolean
---@field mps boolean

---@class gpumem.doctor.Driver
---@field path? string
---@field version integer 12040 for CUDA 12.4.
---@field gpus gpumem.doctor.Gpu[]

local OLDEST_CAPABILITY_OF_OPERATIONS = 75

local devices = {}

---@param name string
---@return "cuda"|"cpu"|"sim"|nil backend, integer? ordinal
function devices.parse(name)
  if name == "cuda" or name == "cpu" or name == "sim" then
    return name, 0
  end
  local digits = name:match("^cuda:(%d+)$")
  if digits and #digits < 10 then
    return "cuda", math.tointeger(tonumber(digits))
  end
end

---@param driver gpumem.doctor.Driver?
---@param name string
---@return gpumem.doctor.Gpu?
function devices.gpu_named(driver, name)
  local backend, ordinal = devices.parse(name)
  return backend == "cuda" and driver and driver.gpus[ordinal + 1] or nil
end

---@return string? release Of NVIDIA's kernel module, if that is loaded.
local function kernel_module()
  local file <close> = io.open("/proc/driver/nvidia/version")
  return file and (file:read("l") or ""):match(" (%d+%.%d+[.%d]*) ")
end

---@param message string
---@return string
local function advice_without_gpu(message)
  local visible = os.getenv("CUDA_VISIBLE_DEVICES")
  if message:find("sees no GPU") and visible then
    return ("CUDA_VISIBLE_DEVICES is '%s'. Unset it, or have it name a GPU that nvidia-smi -L "
      .. "lists."):format(visible)
  elseif message:find("sees no GPU") then
    return "See whether nvidia-smi lists one. A container must be given it (docker run --gpus "
      .. "all), and a GPU in MIG mode needs an instance."
  elseif kernel_module() then
    return ("The kernel module %s is loaded, but not its library. Install libcuda.so.1 of that "
      .. "release, or start the container with --gpus all."):format(kernel_module())
  end
  return "cpu and sim need none. For a GPU, install NVIDIA's driver 525 or later."
end

---@param timeout number
---@return gpumem.doctor.Check check, gpumem.doctor.Driver? driver
function devices.check_driver(timeout)
  local driver, message, kind = apart(timeout, function()
    return require("gpumem")._internal.doctor.driver()
  end)
  local check = { name = "driver", status = "ok", detail = message }
  if driver then
    local release = (driver.path or ""):match("%.so%.(%d+%.[.%d]+)$")
    check.detail = ("%sfor CUDA %d.%d, %s"):format(release and release .. ", " or "",
      driver.version // 1000, driver.version % 1000 // 10, driver.path or "libcuda.so.1")
  elseif kind == "Unsupported" then
    check.status, check.advice = "missing", advice_without_gpu(tostring(message))
  else
    check.status = "broken"
    check.advice = "If nvidia-smi fails too, mend the driver. GPUMEM_DEVICE=cpu does without a GPU."
  end
  return check, driver
end

---@param ordinal integer
---@param gpu gpumem.doctor.Gpu
---@return gpumem.doctor.Check
function devices.check_gpu(ordinal, gpu)
  local limits = {}
  for _, limit in ipairs {
    { gpu.prohibited,
      "Its compute mode is PROHIBITED, so nothing runs on it; nvidia-smi -c sets that." },
    { gpu.exclusive,
      "Its compute mode is EXCLUSIVE_PROCESS, so a script and its workers cannot both use it." },
    { gpu.capability < OLDEST_CAPABILITY_OF_OPERATIONS,
      "The built-in operations and pruning need compute capability 7.5; use cpu for those." },
    { not gpu.virtual_memory, "It has no virtual memory management, so pools grow by segments." },
    { not gpu.memory_pools, "It has no stream-ordered allocator; use a pool instead of async." },
  } do
    limits[#limits + 1] = limit[1] and limit[2] or nil
  end
  return {
    name = "cuda:" .. ordinal,
    status = #limits > 0 and "missing" or "ok",
    detail = ("%s, %s, compute capability %d.%d%s"):format(gpu.name,
      internal.format_size(gpu.total_bytes), gpu.capability // 10, gpu.capability % 10,
      gpu.mps and ", shared through MPS" or ""),
    advice = #limits > 0 and table.concat(limits, " ") or nil,
  }
end

---Says what gpumem.device() chooses, without making a context on it.
---@param driver_check gpumem.doctor.Check
---@param driver gpumem.doctor.Driver?
---@return gpumem.doctor.Check check, string? name
function devices.check_default(driver_check, driver)
  local function chosen(name, why)
    return { name = "default", status = "ok", detail = name .. ", because " .. why }, name
  end
  local function none(why, advice)
    return { name = "default", status = "broken", detail = "none, because " .. why,
      advice = advice }
  end
  local wanted = os.getenv("GPUMEM_DEVICE") or ""
  local backend = devices.parse(wanted)
  if backend and (backend ~= "cuda" or devices.gpu_named(driver, wanted)) then
    return chosen(wanted, "GPUMEM_DEVICE names it")
  elseif wanted ~= "" then
    return none(("GPUMEM_DEVICE is '%s' and there is no such device"):format(wanted),
      "Unset it, or set it to cpu, sim or a GPU listed here.")
  elseif driver_check.status == "broken" then
    return none("the driver is broken, and gpumem does not fall back in silence",
      "Mend the driver, or set GPUMEM_DEVICE=cpu.")
  elseif driver and #driver.gpus > 0 then
    return chosen("cuda:0", "it is the first GPU and GPUMEM_DEVICE is not set")
  end
  return chosen("cpu", "there is no GPU and GPUMEM_DEVICE is not set")
end

---@param name string
---@param has_operations boolean
---@return gpumem.DeviceInfo? info, string? message
local function try_device(name, has_operations)
  local gpumem = require "gpumem"
  local function need(value, message)
    return value or error(message, 0)
  end
  local worked, outcome = pcall(function()
    local device = need(gpumem.device(name))
    local exec <close> = need(gpumem.executor(device))
    local x = need(exec:upload({ 0, 64 }, { shape = { 2 } }))
    -- SiLU leaves both of these as they are.
    local values = need((has_operations and need(exec:silu(x)) or x):read())
    need(values[1] == 0 and math.abs(values[2] - 64) < 0.01, "it gave a wrong result")
    return need(device:info())
  end)
  return worked and outcome or nil, not worked and tostring(outcome) or nil
end

---@param timeout number
---@param name string
---@param gpu gpumem.doctor.Gpu?
---@return gpumem.doctor.Check
function devices.check_trial(timeout, name, gpu)
  local has_operations = not gpu or gpu.capability >= OLDEST_CAPABILITY_OF_OPERATIONS
  local info, message = apart(timeout, try_device, name, has_operations)
  if not info then
    return { name = "trial", status = "broken", detail = ("%s failed: %s"):format(name, message),
      advice = "--device or GPUMEM_DEVICE chooses another device; cpu and sim need no GPU." }
  end
  return { name = "trial", status = "ok",
    detail = ("%s ran a pool%s and copies; %s of %s is free"):format(name,
      has_operations and ", a built-in operation" or "", internal.format_size(info.free_bytes),
      internal.format_size(info.total_bytes)) }
end

return devices
