-- What the result says of the machine, and what the run must know of it.

local internal = require("gpumem")._internal
local jobs = require "tools.bundle.jobs"

---@class bundle.Machine
---@field facts string[][] Each a label and its text.
---@field has_gpu boolean
---@field is_hardware boolean
---@field may_be_under_mps boolean
---@field room_for integer How many files of specs may run at once.

local STAND_IN = "gpumem stand-in"
local MOST_AT_ONCE = 4

-- A file of specs has up to three contexts, each of several hundred MiB.
local BYTES_FOR_EACH = 3 << 30

local function output_of(place, ...)
  return (jobs.start(place, { ... }, 5):wait().stdout:gsub("\n$", ""))
end

local function ask_driver(place, limit)
  local ending = jobs.start(place, { "lua5.4", "tools/bundle/identify.lua" }, limit):wait()
  local driver = internal.json.decode(ending.stdout)
  if type(driver) == "table" then
    return driver
  end
  return { error = not ending.status and ("it gave no answer in %.0f s"):format(limit)
    or ("asking it ended with status %d. %s"):format(ending.status, ending.stderr) }
end

local function describe_driver(driver, is_hardware)
  if driver.error then
    return driver.error
  end
  local release = (driver.path or ""):match("%.so%.(%d+%.%d+[.%d]*)$")
    or is_hardware and jobs.read("/proc/driver/nvidia/version"):match(" (%d+%.%d+[.%d]*) ")
  return ("%s, for CUDA %d.%d, %s"):format(release or "no release number", driver.version // 1000,
    driver.version % 1000 // 10, driver.path or "libcuda.so.1")
end

local function describe_card(gpu)
  return gpu and ("%s, %s, compute capability %d.%d"):format(gpu.name,
    internal.format_size(gpu.total_bytes), gpu.capability // 10, gpu.capability % 10) or "none"
end

local function libc_version(place)
  local path = jobs.read("/proc/self/maps"):match("(/[^\n]*/libc[-.][^\n/]*)\n")
  return path and output_of(place, path):match("version (%d+%.%d+)") or "unknown"
end

---@param place { root: string, scratch: string }
---@param limit number Seconds for the driver to answer in.
---@return bundle.Machine
return function(place, limit)
  local driver = ask_driver(place, limit)
  local gpu = driver.gpus and driver.gpus[1]
  local is_hardware = gpu ~= nil and gpu.name ~= STAND_IN
  local processors = math.tointeger(tonumber(output_of(place, "nproc"))) or 1
  local facts = {
    { "Card", describe_card(gpu) },
    { "Driver", describe_driver(driver, is_hardware) },
    { "gpumem", ("%s, revision %s"):format(require("gpumem").version,
      jobs.read(place.root .. "/REVISION"):match("[^\n]*")) },
    { "System", ("%s, %s, glibc %s"):format(
      jobs.read("/etc/os-release"):match('PRETTY_NAME="([^"]*)"') or "unnamed",
      output_of(place, "uname", "-sr"), libc_version(place)) },
    { "Processor", ("%s, %d available"):format(
      jobs.read("/proc/cpuinfo"):match("model name%s*: ([^\n]*)") or "unnamed", processors) },
    { "Started", os.date("!%Y-%m-%d %H:%M UTC") },
  }
  for _, name in ipairs { "CUDA_VISIBLE_DEVICES", "CUDA_MODULE_LOADING" } do
    facts[#facts + 1] = os.getenv(name) and { "Setting", name .. "=" .. os.getenv(name) }
  end
  local room = gpu and not gpu.exclusive and gpu.total_bytes // BYTES_FOR_EACH or 1
  return {
    facts = facts,
    has_gpu = gpu ~= nil,
    is_hardware = is_hardware,
    may_be_under_mps = driver.may_be_under_mps,
    room_for = math.max(1, math.min(room, processors, MOST_AT_ONCE)),
  }
end
