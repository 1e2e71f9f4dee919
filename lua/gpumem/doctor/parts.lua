-- The doctor's checks of the parts that only some features need.

local apart = require "gpumem.doctor.apart"
local files = require "gpumem.internal.files"
local gpumem = require "gpumem"

local internal = gpumem._internal

-- What the software driver presents.
local SOFTWARE_VERSION, SOFTWARE_CAPABILITY = 13000, 90

local parts = {}

---A library that the user has named is not merely absent when it fails to load.
---@param name string
---@param variable string
---@param message string?
---@param kind gpumem.Kind?
---@return gpumem.doctor.Check
local function not_loaded(name, variable, message, kind)
  local is_absent = kind == "Unsupported" and (os.getenv(variable) or "") == ""
  local detail, advice = tostring(message):match("^(.*%))[.:] (%a.*)$")
  return { name = name, status = is_absent and "missing" or "broken", detail = detail or message,
    advice = advice and advice:gsub("^%l", string.upper) .. "."
      or ("Install it again, or set %s to a working one."):format(variable) }
end

---@param timeout number
---@return gpumem.doctor.Check
function parts.check_workers(timeout)
  local version, message = apart(timeout, function()
    return _VERSION
  end)
  if version then
    return { name = "workers", status = "ok", detail = "they start, under " .. version }
  end
  return { name = "workers", status = "broken", detail = tostring(message),
    advice = ("Set GPUMEM_INTERPRETER to a %s interpreter. The other checks need workers.")
      :format(_VERSION) }
end

local function try_nvrtc(version, capability, device_name)
  local module = require "gpumem"
  local nvrtc, message, kind = module._internal.doctor.nvrtc(version, capability)
  if nvrtc then
    local device, code, kernel
    device, message = module.device(device_name)
    if device then
      code, message = device:compile('extern "C" __global__ void trial() {}', { cache = false })
    end
    if code then
      kernel, message = code:kernel("trial", {})
    end
    nvrtc.failure = not kernel and message or nil
    return nvrtc
  end
  return nil, message, kind
end

---@param timeout number
---@param device_name string A device that works.
---@param driver gpumem.doctor.Driver?
---@param gpu gpumem.doctor.Gpu?
---@return gpumem.doctor.Check
function parts.check_nvrtc(timeout, device_name, driver, gpu)
  local nvrtc, message, kind = apart(timeout, try_nvrtc,
    gpu and driver and driver.version or SOFTWARE_VERSION,
    gpu and gpu.capability or SOFTWARE_CAPABILITY, device_name)
  if not nvrtc then
    return not_loaded("nvrtc", "GPUMEM_NVRTC", message, kind)
  end
  local check = { name = "nvrtc", status = "ok",
    detail = ("%d.%d, %s"):format(nvrtc.major, nvrtc.minor, nvrtc.path or "libnvrtc") }
  if nvrtc.failure then
    check.status = "broken"
    check.detail = ("%s; compiling for %s failed: %s"):format(check.detail, device_name,
      nvrtc.failure)
    check.advice = "Set GPUMEM_NVRTC to a whole NVRTC of the driver's major release of CUDA."
  elseif not nvrtc.headers then
    check.status, check.detail = "missing", check.detail .. ", without CUDA's headers"
    check.advice = "Kernels that include cuda_fp16.h and the like need the toolkit, conda-forge's "
      .. "cuda-cudart-dev or pip's nvidia-cuda-runtime-cu12."
  end
  return check
end

---@param timeout number
---@return gpumem.doctor.Check
function parts.check_blas(timeout)
  local blas, message, kind = apart(timeout, function()
    return require("gpumem")._internal.prune.openblas()
  end)
  if not blas then
    return not_loaded("blas", "GPUMEM_OPENBLAS", message, kind)
  end
  return { name = "blas", status = "ok",
    detail = ("%s, %s"):format(blas.description:match("^%S+ %S+") or "OpenBLAS", blas.path) }
end

---@return gpumem.doctor.Check
function parts.check_yaml()
  local found, why = pcall(require, "lyaml")
  if found then
    return { name = "lyaml", status = "ok",
      detail = package.searchpath("lyaml", package.path) or "built into the interpreter" }
  end
  local is_absent = not package.searchpath("lyaml", package.path)
  return {
    name = "lyaml",
    status = is_absent and "missing" or "broken",
    detail = is_absent and "not found, so pruning configs must be JSON"
      or tostring(why):match("^[^\n]*"),
    advice = "Install Debian's lua-yaml, or run: luarocks --lua-version=5.4 install lyaml",
  }
end

---Creates nothing.
---@param path string
---@return string? objection
local function cache_objection(path)
  local existing = path
  while existing ~= "/" and not internal.files.identify(existing) do
    existing = files.split(existing)
  end
  local wanted = existing == path and "file" or "folder"
  local kind, _, unwritable = internal.files.identify(existing)
  if kind ~= wanted then
    return ("%s is not a %s"):format(existing, wanted)
  elseif unwritable or existing ~= path then
    return unwritable and ("%s: %s"):format(existing, unwritable)
  end
  local cache <close> = gpumem.cache(path)
  local writable, why = cache:valid()
  return not writable and why or nil
end

---@return gpumem.doctor.Check
function parts.check_cache()
  local path = internal.doctor.cache_path()
  local objection = not path and "neither XDG_CACHE_HOME nor HOME is an absolute path"
    or cache_objection(path)
  if objection then
    return { name = "cache", status = "missing", detail = objection,
      advice = "Each process compiles its kernels afresh until that is mended, or XDG_CACHE_HOME "
        .. "names a folder that you can write." }
  end
  local remark = internal.files.identify(path) and "" or ", to be made by the first compilation"
  return { name = "cache", status = "ok", detail = path .. remark }
end

return parts
