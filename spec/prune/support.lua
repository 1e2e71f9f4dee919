-- Seeded layers, and an executor for each spec.

local assert = require "luassert"
local gpumem = require "gpumem"
local reference = require "spec.prune.reference"
local support = require "spec.support"

local layers = {}

-- Multiples of 1 / levels in [-1, 1]. With at most 128 levels every dtype holds them exactly.
function layers.random(rows, columns, levels)
  return reference.matrix(rows, columns, function()
    return math.random(-levels, levels) / levels
  end)
end

-- No two are equal in magnitude, and none is zero.
function layers.distinct(rows, columns)
  local matrix = reference.matrix(rows, columns, function(row, column)
    return ((row - 1) * columns + column) / (rows * columns) * (math.random(2) * 2 - 3)
  end)
  for i = #matrix, 2, -1 do
    local j = math.random(i)
    matrix[i], matrix[j] = matrix[j], matrix[i]
  end
  return matrix
end

function layers.list(matrix)
  return table.move(matrix, 1, #matrix, 1, {})
end

function layers.upload(exec, matrix, dtype)
  return assert(exec:upload(layers.list(matrix),
    { dtype = dtype, shape = { matrix.rows, matrix.columns } }))
end

function layers.zeros(storage)
  local zeros = 0
  for _, value in ipairs(assert(storage:read())) do
    zeros = zeros + (value == 0 and 1 or 0)
  end
  return zeros
end

-- Gives a table whose `exec` is new for each spec. They share a `device`, which loads the kernels
-- once.
function layers.fixture(before_each, after_each)
  local fixture = {}
  before_each(function()
    math.randomseed(1)
    fixture.device = fixture.device or support.device(1)
    fixture.device:clear_findings()
    fixture.exec = assert(gpumem.executor(fixture.device))
  end)
  after_each(function()
    assert(fixture.exec:close())
    assert.same({}, fixture.device:findings())
  end)
  return fixture
end

function layers.need_openblas(pending)
  local found, message = gpumem._internal.prune.openblas()
  if not found then
    support.skip(pending, "tool", message)
  end
end

return layers
