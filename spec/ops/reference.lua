-- SiLU and attention by their definitions, in Lua's float64, and how near a result must come.

local reference = {}

function reference.silu(x)
  local y = {}
  for i, value in ipairs(x) do
    y[i] = value / (1 + math.exp(-value))
  end
  return y
end

-- Fills the row of `output` that starts after `query`. Keys start after `first`, up to `last`.
local function attend(output, q, k, v, query, first, last, step, head_dim, scale)
  local scores, highest, total = {}, -math.huge, 0
  for key = first, last, step do
    local score = 0
    for column = 1, head_dim do
      score = score + q[query + column] * k[key + column]
    end
    scores[key] = score * scale
    highest = math.max(highest, scores[key])
  end
  for key = first, last, step do
    scores[key] = math.exp(scores[key] - highest)
    total = total + scores[key]
  end
  for column = 1, head_dim do
    local sum = 0
    for key = first, last, step do
      sum = sum + scores[key] * v[key + column]
    end
    output[query + column] = sum / total
  end
end

-- Gives the heads, the length, and a function from a head and a position to their row's offset.
local function layout(shape, positions_first)
  local heads, length, head_dim = shape[#shape - 2] or 1, shape[#shape - 1], shape[#shape]
  if positions_first and #shape == 3 then
    heads, length = length, heads
  end
  return heads, length, function(head, position)
    return (positions_first and position * heads + head or head * length + position) * head_dim
  end
end

function reference.attention(q, k, v, shape, options, k_shape)
  local output, head_dim = {}, shape[#shape]
  local heads, queries, q_at = layout(shape, options.positions_first)
  local k_heads, keys, k_at = layout(k_shape or shape, options.positions_first)
  for head = 0, heads - 1 do
    local k_head = head * k_heads // heads
    for i = 0, queries - 1 do
      local last = options.causal and keys - queries + i or keys - 1
      attend(output, q, k, v, q_at(head, i), k_at(k_head, 0), k_at(k_head, last), k_at(0, 1),
        head_dim, options.scale or head_dim ^ -0.5)
    end
  end
  return output
end

local precision = {
  f32 = { bits = 24, least_exponent = -126 },
  f16 = { bits = 11, least_exponent = -14 },
  bf16 = { bits = 8, least_exponent = -126 },
}

-- Half the step between the dtype's numbers at `value`: all that rounding to the nearest may cost.
local function rounding_error(value, dtype)
  local exponent = math.floor(math.log(math.abs(value) + 1e-300, 2))
  return 2.0 ^ (math.max(exponent, precision[dtype].least_exponent) - precision[dtype].bits)
end

-- Gives true, or false and the first element that is further off than one rounding plus the
-- `absolute` and `relative` errors allowed to the arithmetic. Infinities and NaNs must match.
function reference.compare(expected, actual, dtype, absolute, relative)
  if #expected ~= #actual then
    return false, ("%d elements, not %d"):format(#actual, #expected)
  end
  for i, want in ipairs(expected) do
    local got = actual[i]
    local near = got == want or (got ~= got and want ~= want)
    if not near and math.abs(want) < math.huge then
      local allowed = rounding_error(want, dtype) + absolute + relative * math.abs(want)
      near = math.abs(got - want) <= allowed
    end
    if not near then
      return false, ("element %d is %.9g, not %.9g"):format(i, got, want)
    end
  end
  return true
end

return reference
