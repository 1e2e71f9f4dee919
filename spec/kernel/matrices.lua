-- Small integer matrices in the tensor cores' element types, and their products in plain Lua.

local M = {}

-- Encodes a small integer as a float with so many bits of exponent and fraction.
local function float(exponent_bits, fraction_bits)
  return function(value)
    if value == 0 then
      return 0
    end
    local magnitude, power = math.abs(value), 0
    while magnitude >> power > 1 do
      power = power + 1
    end
    local fraction = (magnitude - (1 << power)) << (fraction_bits - power)
    local exponent = power + (1 << exponent_bits - 1) - 1
    return ((value < 0 and 1 << exponent_bits or 0) | exponent) << fraction_bits | fraction
  end
end

local function integer(bits, least, most)
  local function encode(value) return value & (1 << bits) - 1 end
  return { bits = bits, least = least, most = most, encode = encode }
end

local function real(exponent_bits, fraction_bits)
  local encode = float(exponent_bits, fraction_bits)
  return { bits = 1 + exponent_bits + fraction_bits, least = -4, most = 4, encode = encode }
end

M.TYPES = {
  f16 = real(5, 10), bf16 = real(8, 7), tf32 = real(8, 23), f32 = real(8, 23), f64 = real(11, 52),
  e4m3 = real(4, 3), e5m2 = real(5, 2), s32 = integer(32, -1000, 1000), b1 = integer(1, 0, 1),
  s8 = integer(8, -128, 127), u8 = integer(8, 0, 255),
  s4 = integer(4, -8, 7), u4 = integer(4, 0, 15),
}

-- Matrices are tables of rows, indexed from 0.
function M.matrix(rows, columns, element)
  local matrix = { rows = rows, columns = columns }
  for row = 0, rows - 1 do
    matrix[row] = {}
    for column = 0, columns - 1 do
      matrix[row][column] = element(row, column)
    end
  end
  return matrix
end

function M.random(rows, columns, type)
  local range = M.TYPES[type]
  return M.matrix(rows, columns, function() return math.random(range.least, range.most) end)
end

function M.product(a, b, c, by_xor)
  return M.matrix(c.rows, c.columns, function(row, column)
    local sum = c[row][column]
    for k = 0, a.columns - 1 do
      sum = sum + (by_xor and a[row][k] ~ b[k][column] or a[row][k] * b[k][column])
    end
    return sum
  end)
end

-- The bytes of `count` elements, which `element` gives by their index from 0.
function M.pack(type, count, element)
  local bits, encode = M.TYPES[type].bits, M.TYPES[type].encode
  local per_word, words = 64 // bits, {}
  for first = 0, count - 1, per_word do
    local word = 0
    for i = 0, per_word - 1 do
      word = word | encode(element(first + i)) << i * bits
    end
    words[#words + 1] = string.pack("<i8", word)
  end
  return table.concat(words)
end

function M.dimensions(shape)
  local m, n, k = shape:match "m(%d+)n(%d+)k(%d+)"
  return tonumber(m), tonumber(n), tonumber(k)
end

-- Gives the declaration of a fragment's registers, their list in braces, and one's size in bytes.
function M.registers(name, type, elements)
  local bits = math.max(M.TYPES[type].bits, 32)
  local names = {}
  for i = 1, elements * M.TYPES[type].bits // bits do
    names[i] = name .. i - 1
  end
  return (".reg .b%d %s<%d>;"):format(bits, name, #names), "{" .. table.concat(names, ", ") .. "}",
    bits // 8
end

return M
