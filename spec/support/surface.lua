-- Finds every function that the C module has, so that a new one is tested without being listed.

local gpumem = require "gpumem"

local surface = {}

---Adds each function under the table to `found`, by its dotted name.
function surface.walk(found, name, container)
  for key, value in pairs(container) do
    if type(value) == "function" then
      found[name .. "." .. key] = value
    elseif type(value) == "table" then
      surface.walk(found, name .. "." .. key, value)
    end
  end
  return found
end

function surface.functions()
  return surface.walk({}, "gpumem", gpumem)
end

---Adds a type's methods and metamethods, by names such as "stream:fill". No script can reach a
---finalizer without the debug library, so those trust their argument and are left out.
function surface.add_methods(found, kind, metatable)
  local methods = metatable.__index
  if type(methods) == "function" then
    methods = select(2, debug.getupvalue(methods, 2))
  end
  for _, container in ipairs { metatable, methods } do
    for key, value in pairs(container) do
      found[kind .. ":" .. key] = key ~= "__gc" and type(value) == "function" and value or nil
    end
  end
end

---The methods of every type of handle, from the metatables in the registry.
function surface.methods()
  local found = {}
  for _, metatable in pairs(debug.getregistry()) do
    local name = type(metatable) == "table" and rawget(metatable, "__name")
    local kind = type(name) == "string" and name:match("^gpumem%.(.*)")
    if kind then
      surface.add_methods(found, kind, metatable)
    end
  end
  return found
end

return surface
