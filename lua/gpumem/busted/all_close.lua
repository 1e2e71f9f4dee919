-- The check behind assert.all_close. Misuse raises, so that negating it cannot make it pass.

local misuse = require "gpumem.internal.misuse"
local values = require "gpumem.internal.values"

-- The rtol and atol of torch.testing.assert_close. Integers must be equal.
local TOLERANCES = {
  f16 = { 1e-3, 1e-5 }, bf16 = { 1.6e-2, 1e-5 }, f32 = { 1.3e-6, 1e-5 }, f64 = { 1e-7, 1e-7 },
}

---@param why string?
local function refuse(why)
  if why then
    error("assert.all_close: " .. why, 0)
  end
end

---@param list integer[]
---@return string
local function bracket(list)
  return "[" .. table.concat(list, ", ") .. "]"
end

---@param storage gpumem.Storage
---@return number[]
local function read(storage)
  local numbers, why = storage:read()
  refuse(why)
  return numbers --[[@as number[] ]]
end

---Appends the numbers of nested lists to `flat`.
---@param entry any
---@param shape integer[]
---@param depth integer
---@param flat number[]
local function flatten(entry, shape, depth, flat)
  refuse(misuse.of_value(entry, shape[depth] and "table" or "number", "an entry of the lists"))
  if not shape[depth] then
    flat[#flat + 1] = entry
    return
  end
  local count = 0
  for _ in pairs(entry) do
    count = count + 1
    flatten(entry[count], shape, depth + 1, flat)
  end
  refuse(count ~= shape[depth] and "the lists are ragged" or nil)
end

---@param want any
---@return integer[] shape, number[] numbers
local function expand(want)
  if values.type_of(want) == "storage" then
    return want.shape, read(want)
  end
  local shape, flat, first = {}, {}, want
  while type(first) == "table" and #shape < 8 do
    shape[#shape + 1], first = #first, first[1]
  end
  flatten(want, shape, 1, flat)
  return shape, flat
end

---@param dtype string
---@param options any
---@return number rtol, number atol
local function choose_tolerances(dtype, options)
  refuse(misuse.of_options(options, { rtol = "number", atol = "number" }))
  local usual = TOLERANCES[dtype] or { 0, 0 }
  local rtol, atol = options.rtol or usual[1], options.atol or usual[2]
  local is_valid = rtol >= 0 and atol >= 0 and rtol + atol < math.huge
  refuse(not is_valid and "rtol and atol must be finite and not negative" or nil)
  return rtol, atol
end

---Two floats whose sum is exactly the value. One alone would lose a large integer's last 11 bits.
---Lua holds a u64 from 2^63 on as a negative integer.
---@param value number
---@param dtype string
---@return number high, number low
local function split(value, dtype)
  if not values.is_integer(value) then
    local may_be_rounded = not math.type and dtype:find("^[iu]64") and math.abs(value) >= 2 ^ 53
    refuse(may_be_rounded and "LuaJIT rounds numbers from 2^53 on; write it with LL or ULL" or nil)
    return value, 0
  end
  local wrap = dtype == "u64" and value < 0 and 2 ^ 64 or 0.0
  local low = (wrap > 0 or value > 2 ^ 53 or value < -2 ^ 53) and value % 2048 or 0
  return tonumber(value - low) + wrap, tonumber(low) --[[@as number]]
end

---@param value number
---@param dtype string
---@return string
local function show(value, dtype)
  local has_wrapped = dtype == "u64" and values.is_integer(value) and value < 0
  return has_wrapped and ("%u"):format(value) or values.show(value)
end

---@param place integer From 1.
---@param shape integer[]
---@return string
local function name_place(place, shape)
  local index, rest = {}, place - 1
  for i = #shape, 1, -1 do
    index[i], rest = rest % shape[i] + 1, math.floor(rest / shape[i])
  end
  return bracket(index)
end

---@param x gpumem.Storage
---@param want gpumem.Storage|table|number
---@param options? { rtol: number?, atol: number? }
---@return boolean holds, string? failure
return function(x, want, options)
  refuse(misuse.of_value(x, "storage", "the first argument"))
  refuse(misuse.of_value(want, "storage or table or number", "the second argument"))
  local rtol, atol = choose_tolerances(x.dtype, options == nil and {} or options)
  local actual, shape, wanted = read(x), expand(want)
  -- An empty list cannot show the extents inside it.
  local shown = type(want) == "table" and shape[#shape] == 0 and #shape or #x.shape
  if bracket(shape) ~= bracket(table.move(x.shape, 1, shown, 1, {})) then
    return false, ("Expected the shape %s, but it is %s"):format(bracket(shape), bracket(x.shape))
  end
  local dtype, wanted_dtype = x.dtype, type(want) == "userdata" and want.dtype or x.dtype
  local count, worst = 0, { excess = 0 }
  for place, value in ipairs(actual) do
    local real, real_low = split(value, dtype)
    local target, target_low = split(wanted[place], wanted_dtype)
    local off = math.abs((real == target and 0 or real - target) + (real_low - target_low))
    local allowed = math.abs(target) < math.huge and atol + rtol * math.abs(target) or 0
    local excess = off < math.huge and off - allowed or math.huge
    count = count + (excess > 0 and 1 or 0)
    if excess > worst.excess then
      worst = { excess = excess, place = place, off = off, allowed = allowed }
    end
  end
  if count == 0 then
    return true
  end
  return false, ("%d of %d elements are not close. The worst is %s: it is %s, not %s, which is off "
    .. "by %s where %.3g is allowed (rtol %g, atol %g)"):format(count, #actual,
    name_place(worst.place, shape), show(actual[worst.place], dtype),
    show(wanted[worst.place], wanted_dtype),
    worst.off == worst.off and ("%.3g"):format(worst.off) or "NaN", worst.allowed, rtol, atol)
end
