-- Checks of what callers pass. A type is Lua's, "integer", or a handle's, such as "storage".

local values = require "gpumem.internal.values"

local misuse = {}

---Why the value is not of the type; nil if it is.
---@param value any
---@param wanted string Alternatives are joined by " or ".
---@param what string
---@return string? why
function misuse.of_value(value, wanted, what)
  local actual = values.type_of(value)
  if actual == wanted then
    return nil
  end
  for name in wanted:gmatch("%S+") do
    if name == actual or name == "integer" and values.is_integer(value) then
      return nil
    end
  end
  return ("%s must be %s, not %s"):format(what, values.with_article(wanted), values.show(value))
end

---@param options any
---@param types table<string, string> By key.
---@param what? string Names a table of options that lies inside another.
---@return string? why
function misuse.of_options(options, types, what)
  if type(options) ~= "table" then
    return misuse.of_value(options, "table", what or "the options")
  end
  for _, key in ipairs(values.sorted_keys(options)) do
    local why
    if types[key] then
      why = misuse.of_value(options[key], types[key], ("option '%s'"):format(key))
    else
      why = ("unknown option %s; the options are %s"):format(values.show(key),
        table.concat(values.sorted_keys(types), ", "))
    end
    if why then
      return what and what .. ": " .. why or why
    end
  end
end

---Raises, blaming the caller's caller, if there is a reason.
---@param why string?
function misuse.raise(why)
  if why then
    error(why, 3)
  end
end

---Raises, blaming the caller's caller, unless the value has the type.
---@param value any
---@param wanted string
---@param what string
function misuse.expect(value, wanted, what)
  local why = misuse.of_value(value, wanted, what)
  if why then
    error(why, 3)
  end
end

---Raises, blaming the caller's caller, if a function got more arguments than it takes. Declare the
---function with a last parameter `...` and pass that on. A nil counts as no argument.
---@param taken integer How many arguments the function takes, not counting `self`.
---@param ... any The arguments after those.
function misuse.no_more(taken, ...)
  for index = 1, select("#", ...) do
    local extra = select(index, ...)
    if extra ~= nil then
      error(("unexpected argument #%d (%s): the function takes %s"):format(taken + index,
        values.show(extra), taken == 0 and "none" or "at most " .. taken), 3)
    end
  end
end

return misuse
