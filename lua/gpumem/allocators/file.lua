-- A user's file that returns a function(device, options), which makes a resource.

local internal = require("gpumem")._internal
local values = require "gpumem.internal.values"

local file = {}

---@alias gpumem.allocators.Maker fun(device: gpumem.Device, options: table): gpumem.Resource?, string?, gpumem.Kind?

---@param path string
---@param make function
---@param device gpumem.Device
---@param options table
---@return gpumem.Resource? resource, string? message, gpumem.Kind? kind
local function make_checked(path, make, device, options)
  local ran, made, message = pcall(make, device, options)
  if not ran or made == nil and message then
    return values.fail("Script", "%s made no resource: %s", path, tostring(ran and message or made))
  elseif values.type_of(made) ~= "resource" then
    return values.fail("Script", "the function of %s gave %s, not a resource", path,
      values.show(made))
  end
  local is_open, is_on_device = pcall(internal.is_on, made, device)
  if not is_open or not is_on_device then
    return values.fail("Script", "%s made %s", path,
      is_open and "a resource of another device than the one that it was given" or "a closed resource")
  end
  return made
end

---@param path string
---@return gpumem.allocators.Maker? make, string? message, gpumem.Kind? kind
function file.load(path)
  local chunk, message = loadfile(path, "t")
  local ran, make = chunk ~= nil, message
  if chunk then
    ran, make = pcall(chunk)
  end
  if not ran then
    return values.fail("Script", "the allocator's file does not load: %s", tostring(make))
  elseif type(make) ~= "function" then
    return values.fail("Script", "%s must return a function(device, options), but returns %s", path,
      values.show(make))
  end
  return function(device, options) return make_checked(path, make, device, options) end
end

return file
