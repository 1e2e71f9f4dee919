-- Pruning as the papers state it, by sorting and in doubles. A matrix is a flat list with `rows`
-- and `columns`.

local reference = {}

local function like(matrix)
  return table.move(matrix, 1, #matrix, 1, { rows = matrix.rows, columns = matrix.columns })
end

function reference.matrix(rows, columns, value_at)
  local matrix = { rows = rows, columns = columns }
  for i = 0, rows * columns - 1 do
    matrix[i + 1] = value_at(i // columns + 1, i % columns + 1)
  end
  return matrix
end

function reference.transpose(matrix)
  return reference.matrix(matrix.columns, matrix.rows, function(row, column)
    return matrix[(column - 1) * matrix.columns + row]
  end)
end

function reference.gram(x)
  return reference.matrix(x.columns, x.columns, function(i, j)
    local sum = 0.0
    for first = 0, #x - 1, x.columns do
      sum = sum + x[first + i] * x[first + j]
    end
    return sum
  end)
end

local function floor(share)
  return math.floor(share + 1e-9)
end

local function round(share)
  local whole = math.floor(share)
  return math.abs(share - whole - 0.5) < 1e-9 and whole + whole % 2 or math.floor(share + 0.5)
end

-- The `count` places in [first, last] with the lowest scores, as a set.
local function lowest(scores, first, last, count, chosen)
  local places = {}
  for place = first, last do
    places[#places + 1] = place
  end
  table.sort(places, function(a, b)
    return scores[a] < scores[b] or scores[a] == scores[b] and a < b
  end)
  for i = 1, count do
    chosen[places[i]] = true
  end
  return chosen
end

local function choose_groups(scores, pattern, sparsity)
  local rows, columns = scores.rows, scores.columns
  local height = pattern.height or pattern.type == "row" and 1 or rows
  local width = pattern.width or pattern.type == "row" and columns or 1
  local group_of = reference.matrix(rows, columns, function(row, column)
    return (row - 1) // height * ((columns - 1) // width + 1) + (column - 1) // width + 1
  end)
  local means, sizes = {}, {}
  for i, group in ipairs(group_of) do
    means[group], sizes[group] = (means[group] or 0) + scores[i] ^ 2, (sizes[group] or 0) + 1
  end
  for group, size in ipairs(sizes) do
    means[group] = means[group] / size
  end
  local groups, chosen = lowest(means, 1, #means, round(sparsity * #means), {}), {}
  for i, group in ipairs(group_of) do
    chosen[i] = groups[group]
  end
  return chosen
end

-- Magnitude, or Wanda if there are norms. Gives the pruned matrix and the count.
function reference.prune(weight, config, norms)
  local pattern, sparsity, chosen = config.pattern, config.target_sparsity, {}
  local scores = reference.matrix(weight.rows, weight.columns, function(row, column)
    return math.abs(weight[(row - 1) * weight.columns + column]) * (norms and norms[column] or 1)
  end)
  if pattern.type == "unstructured" and not norms then
    lowest(scores, 1, #scores, round(sparsity * #scores), chosen)
  elseif pattern.type == "unstructured" or pattern.type == "nm" then
    local run = pattern.m or weight.columns
    for first = 1, #scores, run do
      lowest(scores, first, first + run - 1, pattern.n and run - pattern.n or floor(sparsity * run),
        chosen)
    end
  else
    chosen = choose_groups(scores, pattern, sparsity)
  end
  local pruned, count = like(weight), 0
  for i in pairs(chosen) do
    pruned[i], count = 0.0, count + 1
  end
  return pruned, count
end

local function subtract(row, factor, other, first)
  for k = first, #row do
    row[k] = row[k] - factor * other[k]
  end
end

-- The upper Cholesky factor of the damped Gram matrix's inverse, as a list of rows.
function reference.inverse_factor(gram)
  local size, trace, h = gram.rows, 0, {}
  for i = 1, size do
    h[i] = table.move(gram, (i - 1) * size + 1, i * size, 1, {})
    h[i][i] = h[i][i] == 0 and 1 or h[i][i]
    trace = trace + h[i][i]
  end
  for i = 1, size do
    h[i][i] = h[i][i] + 0.01 * trace / size
  end
  for i, pivot_row in ipairs(h) do -- Gauss-Jordan, in place
    local pivot = pivot_row[i]
    pivot_row[i] = 1
    for k = 1, size do
      pivot_row[k] = pivot_row[k] / pivot
    end
    for j, row in ipairs(h) do
      if j ~= i then
        local factor = row[i]
        row[i] = 0
        subtract(row, factor, pivot_row, 1)
      end
    end
  end
  for i, row in ipairs(h) do
    local root = math.sqrt(row[i])
    for k = i, size do
      row[k] = row[k] / root
    end
    for j = i + 1, size do
      subtract(h[j], row[j], row, j)
    end
  end
  return h
end

function reference.sparse_gpt(weight, config, gram, u)
  local pattern, columns, rows = config.pattern, weight.columns, {}
  for i = 1, weight.rows do
    rows[i] = table.move(weight, (i - 1) * columns + 1, i * columns, 1, {})
    for j = 1, columns do
      rows[i][j] = gram[(j - 1) * columns + j] == 0 and 0 or rows[i][j]
    end
  end
  for first = 1, columns, pattern.m or 128 do
    local width = math.min(pattern.m or 128, columns - first + 1)
    local scores, chosen = reference.matrix(#rows, width, function(i, j)
      return (rows[i][first + j - 1] / u[first + j - 1][first + j - 1]) ^ 2
    end), {}
    local run = pattern.m or #scores
    for at = 1, #scores, run do
      lowest(scores, at, at + run - 1,
        pattern.n and run - pattern.n or floor(config.target_sparsity * run), chosen)
    end
    for place = 0, #scores - 1 do
      local row, j = rows[place // width + 1], first + place % width
      if chosen[place + 1] then
        subtract(row, row[j] / u[j][j], u[j], j + 1)
        row[j] = 0.0
      end
    end
  end
  return reference.matrix(#rows, columns, function(i, j)
    return rows[i][j]
  end)
end

return reference
