-- A `pairs` whose order is the same in every Lua state. Lua's own goes by a random hash seed and by
-- addresses, so a scenario that frees a table of blocks would take another path in each run.

local native_pairs, next, rawget, type = pairs, next, rawget, type

local RANKS = { number = 1, string = 2, boolean = 3, userdata = 4 }

---@param handle any
---@return any
local function serial_of(handle)
  return handle.generation and handle.generation + 0.5 or handle.id
end

---@param key any
---@return integer rank
---@return number|string place Among the keys of that rank; 0 where nothing tells them apart.
local function position(key)
  local kind = type(key)
  if kind == "number" or kind == "string" then
    return RANKS[kind], key
  elseif kind == "userdata" then
    local indexed, serial = pcall(serial_of, key)
    return RANKS[kind], indexed and type(serial) == "number" and serial or 0
  end
  return RANKS[kind] or 5, key == true and 1 or 0
end

---@param left any
---@param right any
---@return boolean
local function before(left, right)
  local left_rank, left_place = position(left)
  local right_rank, right_place = position(right)
  return left_rank < right_rank or left_rank == right_rank and left_place < right_place
end

---@param map table
---@return any[]
local function ordered_keys(map)
  local keys, count, numbers, strings = {}, 0, 0, 0
  for key in next, map do
    count = count + 1
    keys[count] = key
    numbers = numbers + (type(key) == "number" and 1 or 0)
    strings = strings + (type(key) == "string" and 1 or 0)
  end
  table.sort(keys, numbers < count and strings < count and before or nil)
  return keys
end

return function(map)
  local metatable = debug.getmetatable(map)
  if type(map) ~= "table" or metatable and rawget(metatable, "__pairs") then
    return native_pairs(map)
  end
  local keys, index = ordered_keys(map), 0
  local function step()
    repeat
      index = index + 1
    until keys[index] == nil or rawget(map, keys[index]) ~= nil
    return keys[index], rawget(map, keys[index])
  end
  return step, map, nil
end
