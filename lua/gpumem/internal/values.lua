-- Failures, and plain values as messages show them. For gpumem's own modules.

local values = {}

---@param kind gpumem.Kind
---@param format string
---@param ... any
---@return nil, string, gpumem.Kind
function values.fail(kind, format, ...)
  return nil, kind .. ": " .. format:format(...), kind
end

---A failure passed on, with the name of what it concerns after its kind.
---@param subject string
---@param message string?
---@param kind gpumem.Kind?
---@return nil, string, gpumem.Kind
function values.fail_about(subject, message, kind)
  return values.fail(kind or "Script", "%s: %s", subject, (tostring(message):gsub("^%u%a+: ", "")))
end

---@param value any
---@return string
function values.show(value)
  if type(value) == "string" then
    return "'" .. value .. "'"
  elseif type(value) == "number" or type(value) == "boolean" then
    return value ~= value and "NaN" or tostring(value)
  end
  return value == nil and "nothing" or "a " .. type(value)
end

---@param map table
---@return any[]
function values.sorted_keys(map)
  local keys = {}
  for key in pairs(map) do
    keys[#keys + 1] = key
  end
  table.sort(keys, function(a, b)
    return tostring(a) < tostring(b)
  end)
  return keys
end

---Raises, blaming the caller's caller, unless the value has the type.
---@param value any
---@param wanted string
---@param what string
function values.expect(value, wanted, what)
  if type(value) ~= wanted then
    error(("%s must be a %s, not %s"):format(what, wanted, values.show(value)), 3)
  end
end

return values
