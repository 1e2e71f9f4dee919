-- Loads a scenario and resolves its parameters.

local files = require "gpumem.internal.files"
local internal = require("gpumem")._internal
local scope = require "gpumem.internal.scope"
local values = require "gpumem.internal.values"

local fail = values.fail

---@class gpumem.Scenario
---@field run fun(run: gpumem.Run): any, string? It fails by an error, by false, or by nil and why.
---@field params? table<string, any> Each parameter's default.
---@field isolate? boolean

local definition = {}

local FIELD_TYPES = { run = "function", params = "table", isolate = "boolean" }

---@param value any
---@param origin string
---@return gpumem.Scenario? scenario
---@return string? message
---@return gpumem.Kind? kind
local function normalize(value, origin)
  if type(value) == "function" then
    return { run = value }
  end
  if type(value) ~= "table" or value.run == nil then
    return fail("InvalidArgument", "%s gives %s; a scenario is function(run), or a table with "
      .. "such a function as its field 'run'", origin, value == nil and "nothing" or
      "a " .. type(value) .. " with no function to run")
  end
  for key, field in pairs(value) do
    if not FIELD_TYPES[key] then
      return fail("InvalidArgument", "%s has the unknown field '%s'; the fields are run, params "
        .. "and isolate", origin, key)
    elseif type(field) ~= FIELD_TYPES[key] then
      return fail("InvalidArgument", "in %s, '%s' must be a %s", origin, key, FIELD_TYPES[key])
    end
  end
  return value
end

---Serializes a scenario that is not a file, for a worker. Raises if it cannot.
---@param scenario gpumem.Scenario
---@return { code: string, params: table? }
function definition.pack(scenario)
  for i = 1, debug.getinfo(scenario.run, "u").nups do
    local name = debug.getupvalue(scenario.run, i)
    if name ~= "_ENV" then
      error(("an isolated scenario cannot take the upvalue '%s' to its worker; require or define "
        .. "it inside, or put the scenario in a file"):format(name), 0)
    end
  end
  return { code = string.dump(scenario.run), params = scenario.params }
end

---@param packed { code: string, params: table? }
---@return gpumem.Scenario
function definition.unpack(packed)
  local run = assert(load(packed.code, "scenario", "b"))
  return { run = run, params = packed.params, isolate = true }
end

---Lets `require` also find the modules beside a scenario's file, until the result is closed.
---@param source any
---@return table?
function definition.search_beside(source)
  if type(source) ~= "string" then
    return nil
  end
  local before, folder = package.path, files.split(source)
  package.path = ("%s;%s/?.lua;%s/?/init.lua"):format(before, folder, folder)
  return scope.on_exit(function() package.path = before end)
end

---A table with no text of its own is shown by its fields, one of which may be a call's message.
---@param failure any
---@return string
local function describe(failure)
  local metatable = debug.getmetatable(failure)
  if type(failure) ~= "table" or metatable and metatable.__tostring then
    return tostring(failure)
  end
  local fields = {}
  for i, key in ipairs(values.sorted_keys(failure)) do
    fields[i] = ("%s = %s"):format(key, values.show(failure[key]))
  end
  return "{ " .. table.concat(fields, ", ") .. " }"
end

---Calls a scenario's code. What a Ctrl-C or a timeout raises is passed on.
---@param code function
---@param ... any
---@return any result
---@return string[] errors Each with its traceback; or why the results say that it failed.
function definition.call(code, ...)
  local errors = {}
  local finished, result, why = xpcall(code, function(failure)
    errors[#errors + 1] = debug.traceback(internal.audit.add_mark(describe(failure)), 2)
      :gsub("\n%s*%[C%]: in %a+ 'xpcall'\n[^\n]*scenario/definition%.lua.*$", "")
    return errors[#errors]
  end, ...)
  if finished then
    errors[1] = not result and why ~= nil and describe(why)
      or result == false and "the scenario returned false" or nil
    errors[1] = errors[1] and internal.audit.add_mark(errors[1], code)
    return result, errors
  end
  -- No handler runs when the host is out of memory.
  errors[#errors + 1] = errors[#errors] ~= result and tostring(result) or nil
  for _, failure in ipairs(errors) do
    if scope.is_interruption(failure) and internal.may_be_interrupted() then
      error(failure, 0)
    end
  end
  return nil, errors
end

---@param source string|function|gpumem.Scenario
---@return gpumem.Scenario? scenario
---@return string? message
---@return gpumem.Kind? kind
function definition.load(source)
  if type(source) ~= "string" then
    return normalize(source, "the scenario")
  end
  -- Globals of its own, so that what one scenario leaves in them is not the next one's leak.
  local chunk, message = loadfile(source, "t", setmetatable({}, { __index = _G }))
  if not chunk then
    local file <close> = io.open(source)
    return fail(file and file:read(0) and "Script" or "Io", "%s", message)
  end
  local value, errors = definition.call(chunk)
  if errors[1] then
    return fail("Script", "%s", (errors[1]:gsub("\nstack traceback:.*", "")))
  end
  return normalize(value, source)
end

---@type table<string, fun(text: string): any>
local CONVERTERS = {
  integer = function(text)
    return math.tointeger(tonumber(text))
  end,
  float = function(text)
    return tonumber(text) and tonumber(text) + 0.0
  end,
  boolean = function(text)
    return ({ ["true"] = true, ["false"] = false })[text:lower()]
  end,
  string = tostring,
}

local WANTED = {
  integer = "a whole number",
  float = "a number",
  boolean = "true or false",
  string = "a string",
}

---@param value any
---@param default any
---@return any converted Nil if it cannot be of the default's type.
local function convert(value, default)
  local wanted = math.type(default) or type(default)
  if type(value) == "string" then
    return (CONVERTERS[wanted] or function() end)(value)
  elseif type(value) == "number" and type(default) == "number" then
    return wanted == "float" and value + 0.0 or math.tointeger(value)
  elseif type(value) == type(default) then
    return value
  end
end

---The defaults, with `settings` converted to their types and put over them.
---@param defaults table<string, any>
---@param settings table<string, any>
---@return table<string, any>? params
---@return string? message
---@return gpumem.Kind? kind
function definition.params(defaults, settings)
  local params = {}
  for key, default in pairs(defaults) do
    params[key] = default
  end
  for _, key in ipairs(values.sorted_keys(settings)) do
    local default = defaults[key]
    if default == nil then
      local known = table.concat(values.sorted_keys(defaults), ", ")
      return fail("InvalidArgument", "the scenario has no parameter '%s'; it has %s", key,
        known ~= "" and known or "none")
    end
    params[key] = convert(settings[key], default)
    if params[key] == nil then
      return fail("InvalidArgument", "parameter '%s' must be %s, not '%s'", key,
        WANTED[math.type(default) or type(default)] or ("a " .. type(default)), settings[key])
    end
  end
  return params
end

return definition
