-- A user's file that returns a function(device, options), which makes a resource.

local internal = require("gpumem")._internal
local scope = require "gpumem.internal.scope"
local values = require "gpumem.internal.values"

local file = {}

local LIBRARY = debug.getinfo(1, "S").source:gsub("allocators/file%.lua$", "")

---@alias gpumem.allocators.Maker fun(device: gpumem.Device, options: table): ...

---Takes pcall's results. A Ctrl-C is not the file's fault.
local function unless_interrupted(ran, first, ...)
  if not ran and scope.is_interruption(first) then
    error(first, 0)
  end
  return ran, first, ...
end

---@param path string
---@param make function
---@param device gpumem.Device
---@param options table
---@return gpumem.Resource? resource, string? message, gpumem.Kind? kind
local function make_checked(path, make, device, options)
  local ran, made, message = unless_interrupted(pcall(make, device, options))
  if not ran or made == nil and message then
    return values.fail("Script", "%s made no resource: %s", path, tostring(ran and message or made))
  elseif values.type_of(made) ~= "resource" then
    return values.fail("Script", "the function of %s gave %s, not a resource", path,
      values.show(made))
  end
  local is_open, is_on_device = pcall(internal.is_on, made, device)
  if not is_open or not is_on_device then
    return values.fail("Script", "%s made %s", path,
      is_open and "a resource of another device than the one that it was given"
        or "a closed resource")
  end
  return made
end

---@param path string
---@return gpumem.allocators.Maker? make, string? message, gpumem.Kind? kind
function file.load(path)
  local chunk, message = loadfile(path, "t")
  local ran, make = chunk ~= nil, message
  if chunk then
    ran, make = unless_interrupted(pcall(chunk))
  end
  if not ran then
    return values.fail("Script", "the allocator's file does not load: %s", tostring(make))
  elseif type(make) ~= "function" then
    return values.fail("Script", "%s must return a function(device, options), but returns %s", path,
      values.show(make))
  end
  return function(device, options) return make_checked(path, make, device, options) end
end

---Makes the file's resource, with no options.
---@param path string
---@param device gpumem.Device
---@param limit? integer Of what it reserves.
---@return gpumem.Resource? resource, string? message, gpumem.Kind? kind
function file.open(path, device, limit)
  local make, message, kind = file.load(path)
  if not make then
    return nil, message, kind
  end
  return file.limit(limit, make(device, {}))
end

---@param limit? integer Of what the resource reserves.
---@param resource? gpumem.Resource Or else the rest is a failure, which is passed on.
---@return gpumem.Resource? resource, string? message, gpumem.Kind? kind
function file.limit(limit, resource, ...)
  if not resource or not limit then
    return resource, ...
  end
  local is_limited, message, kind = internal.limit_reserve(resource, limit)
  if not is_limited then
    resource:close()
    return nil, message, kind
  end
  return resource
end

---Collects the findings of an allocator, its refused calls among them, until the result is closed.
---@param device gpumem.Device
---@return any audit
function file.audit(device)
  return internal.audit.begin(device, LIBRARY)
end

---Trims and closes the resource, under such an audit.
---@param resource gpumem.Resource
---@param device gpumem.Device
---@return string? fault The first thing that the allocator did wrong.
function file.finish(resource, device)
  local _, trim_message = resource:trim()
  resource:close()
  local _, late_message = device:synchronize()
  local finding = internal.audit.findings()[1]
  return finding and finding.message or trim_message or late_message
end

return file
