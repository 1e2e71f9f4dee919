-- The result of `gpumem prune` in words.

local golden = require "gpumem.golden"
local size = require("gpumem")._internal.format_size
local values = require "gpumem.internal.values"
local words = require "gpumem.internal.words"

---@type table<string, fun(value: number): string>
local UNITS = {
  Latency = function(value)
    return ("%.0f ms"):format(value)
  end,
  Memory = size,
  SpanCount = function(value)
    return words.count(value, "call")
  end,
  AntiPattern = function(value)
    return ("%.0f%%"):format(value)
  end,
}

---Adds a heading and its rows, if there are any, in columns; those in `right` are aligned right.
---@param lines string[]
---@param rows string[][]
---@param right table<integer, boolean>
local function add_table(lines, rows, right)
  if #rows == 1 then
    return
  end
  local widths = {}
  for _, row in ipairs(rows) do
    for i, cell in ipairs(row) do
      widths[i] = math.max(widths[i] or 0, utf8.len(cell) or #cell)
    end
  end
  for _, row in ipairs(rows) do
    local cells = {}
    for i, cell in ipairs(row) do
      local padding = (" "):rep(widths[i] - (utf8.len(cell) or #cell))
      cells[i] = right[i] and padding .. cell or cell .. padding
    end
    lines[#lines + 1] = table.concat(cells, "  "):gsub(" +$", "")
  end
  lines[#lines + 1] = ""
end

---@param name string
---@return string
local function sortable(name)
  return (name:gsub("%d+", function(digits)
    return ("0"):rep(10 - #digits) .. digits
  end))
end

---@param tensors gpumem.cli.PrunedTensor[]
---@return string[][]
local function tensor_rows(tensors)
  local rows = {}
  for i, tensor in ipairs(tensors) do
    rows[i] = {
      words.printable(tensor.name), tensor.dtype,
      table.concat(tensor.shape, " x "), tensor.layout, ("%.2f%%"):format(100 * tensor.sparsity),
      ("%.3f"):format(tensor.relative_error), key = sortable(tensor.name),
    }
  end
  table.sort(rows, function(a, b)
    return a.key < b.key
  end)
  table.insert(rows, 1, { "Tensor", "Type", "Shape", "Layout", "Sparsity", "Relative error" })
  return rows
end

---Only those that were violated.
---@param results gpumem.AssertionResult[]
---@param enforced boolean
---@return string[][]
local function assertion_rows(results, enforced)
  local rows = { { "Assertion", "Measured", "Maximum" } }
  for i, assertion in ipairs(golden.performance_assertions()) do
    local result, unit = results[i], UNITS[assertion.assertion_type]
    rows[#rows + 1] = not result.passed and {
      result.name, result.value and unit(result.value) or "nothing", unit(result.max_value),
      enforced and assertion.fail_on_violation and "FAILED" or "WARNING",
    } or nil
  end
  return rows
end

---The matrices that stayed dense though the user left none of them out. Names that differ only in
---their numbers share a row.
---@param skipped gpumem.cli.Skipped[]
---@return string[][]
local function dense_rows(skipped)
  local groups, rows = {}, { { "Left dense", "Count", "Reason" } }
  for _, tensor in ipairs(skipped) do
    if #tensor.shape == 2 and tensor.reason ~= "excluded" and tensor.reason ~= "not included" then
      local pattern = tensor.name:gsub("%f[%w]%d+%f[%W]", "*")
      local key = pattern .. "\0" .. tensor.reason
      local group = groups[key]
      groups[key] = { group and pattern or tensor.name, group and group[2] + 1 or 1, tensor.reason }
    end
  end
  for i, key in ipairs(values.sorted_keys(groups)) do
    local name, count, reason = table.unpack(groups[key])
    rows[i + 1] = { words.printable(name), words.number(count), reason }
  end
  return rows
end

---@param skipped gpumem.cli.Skipped[]
---@return string
local function reasons(skipped)
  local counts, parts = {}, {}
  for _, tensor in ipairs(skipped) do
    counts[tensor.reason] = (counts[tensor.reason] or 0) + 1
  end
  for i, reason in ipairs(values.sorted_keys(counts)) do
    parts[i] = ("%s: %d"):format(reason, counts[reason])
  end
  return table.concat(parts, ", ")
end

---@param result gpumem.cli.PruneResult
---@param args table
---@return string
return function(result, args)
  local lines = {}
  add_table(lines, tensor_rows(result.tensors), { [3] = true, [5] = true, [6] = true })
  add_table(lines, dense_rows(result.skipped), { [2] = true })
  add_table(lines, assertion_rows(result.assertions, args.assert), { [2] = true, [3] = true })
  table.insert(lines, ("Pruned %.2f%% of %s in %s by %s, on %s."):format(100 * result.sparsity,
    words.count(result.total, "weight"), words.count(#result.tensors, "tensor"), result.method,
    result.device))
  if #result.skipped > 0 then
    table.insert(lines, ("Left %s alone (%s)."):format(words.count(#result.skipped, "tensor"),
      reasons(result.skipped)))
  end
  table.insert(lines, ("Wrote %s."):format(words.printable(result.output)))
  for _, note in ipairs(result.notes) do
    table.insert(lines, ("Note: %s."):format(words.printable(note)))
  end
  return table.concat(lines, "\n")
end
