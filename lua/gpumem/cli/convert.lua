-- Converters for argparse, so that every command refuses a bad value in the same words.

local convert = {}

---@param flag string
---@param wanted string
---@param take fun(number: number): number? Gives nothing for a number that will not do.
---@return fun(word: string): number?, string?
function convert.number(flag, wanted, take)
  return function(word)
    local number = tonumber(word)
    number = number and take(number)
    return number, not number and ("%s must be %s, not '%s'"):format(flag, wanted, word) or nil
  end
end

---@param flag string
---@param least? integer
---@return fun(word: string): number?, string?
function convert.integer(flag, least)
  local wanted = least and ("a whole number, %d or more"):format(least) or "a whole number"
  return convert.number(flag, wanted, function(number)
    return number >= (least or number) and math.tointeger(number) or nil
  end)
end

convert.timeout = convert.number("--timeout", "a number of seconds above 0", function(seconds)
  return seconds > 0 and seconds or nil
end)

return convert
