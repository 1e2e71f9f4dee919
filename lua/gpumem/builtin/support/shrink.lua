-- Shrinks a failing sequence of operations until none can be left out or made plainer.

---@alias gpumem.shrink.Test fun(operations: table[]): boolean

---@param list table[]
---@param first integer
---@param count integer
---@return table[]
local function without(list, first, count)
  local rest = table.move(list, 1, first - 1, 1, {})
  return table.move(list, first + count, #list, first, rest)
end

---Leaves out ever shorter runs, from the end, so that users go before what they use.
---@param operations table[]
---@param still_fails gpumem.shrink.Test
---@return table[]
local function remove_runs(operations, still_fails)
  local count = #operations
  repeat
    count = (count + 1) // 2
    for first = #operations - count + 1, 1, -math.max(count, 1) do
      local fewer = without(operations, first, count)
      operations = still_fails(fewer) and fewer or operations
    end
  until count <= 1
  return operations
end

---Gives a field the first of `values` that is below its own and keeps the failure.
---@param operations table[]
---@param operation table One of them.
---@param field string
---@param values integer[] Rising.
---@param still_fails gpumem.shrink.Test
---@return boolean lowered
local function lower(operations, operation, field, values, still_fails)
  local was = operation[field]
  for _, value in ipairs(values) do
    if not was or value >= was then
      break
    end
    operation[field] = value
    if still_fails(operations) then
      return true
    end
  end
  operation[field] = was
  return false
end

---@param operations table[] Any part of them must be a valid sequence. Their fields are changed.
---@param plain_values { field: string, values: integer[] }[]
---@param still_fails gpumem.shrink.Test
---@return table[]
return function(operations, plain_values, still_fails)
  repeat
    local count = #operations
    operations = remove_runs(operations, still_fails)
    local changed = #operations < count
    for _, operation in ipairs(operations) do
      for _, plain in ipairs(plain_values) do
        changed = lower(operations, operation, plain.field, plain.values, still_fails) or changed
      end
    end
  until not changed
  return operations
end
