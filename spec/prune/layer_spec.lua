local layers = require "spec.prune.support"
local prune = require "gpumem.prune"
local reference = require "spec.prune.reference"

describe("prune.layer", function()
  local on = layers.fixture(before_each, after_each)

  after_each(function()
    require("gpumem_spec_hooks").limit_simd()
  end)

  -- The norms are whole numbers, so that scores are exact and their ties are the reference's.
  local function activations_of(norms)
    return reference.matrix(70, #norms, function(row, column)
      return (row % 23 == 1) and norms[column] / (row < 40 and 2 or -2) or 0
    end)
  end

  local function compare(weight, fields, dtype, transposed)
    local config, norms = prune.config(fields), nil
    local options = { transposed = transposed }
    if fields.method == "wanda" then
      norms = reference.matrix(1, weight.columns, function(_, column)
        return column == 2 and 0 or math.random(8)
      end)
      options.activations = layers.upload(on.exec, activations_of(norms), dtype)
    end
    local expected, count = reference.prune(weight, config, norms)
    local function stored(matrix)
      return layers.upload(on.exec, transposed and reference.transpose(matrix) or matrix, dtype)
    end
    local storage, wanted = stored(weight), stored(expected)
    local report = assert(prune.layer(on.exec, storage, config, options))
    local case = ("%s, %s [%d, %d]"):format(config, dtype, weight.rows, weight.columns)
    assert.is_true(wanted:read_bytes() == storage:read_bytes(), case)
    assert.same({ count, #weight, count / #weight, layers.zeros(storage) },
      { report.pruned, report.total, report.sparsity, report.zeros }, case)
  end

  local CASES = {
    unstructured = { { 1, 1 }, { 7, 13 }, { 3, 301 }, { 37, 5 } },
    ["1:2"] = { { 5, 6 } },
    ["2:4"] = { { 1, 4 }, { 9, 36 } },
    ["1:4"] = { { 3, 20 } },
    ["4:8"] = { { 5, 24 } },
    ["2:3"] = { { 11, 33 } },
    ["5:16"] = { { 3, 48 } },
    ["7:40"] = { { 2, 120 } },
    ["4x4"] = { { 10, 19 } },
    ["2x45"] = { { 5, 100 }, { 1, 7 } },
    row = { { 9, 71 }, { 6, 3 } },
    column = { { 35, 9 } },
  }

  for _, method in ipairs { "magnitude", "wanda" } do
    for pattern, shapes in pairs(CASES) do
      it(("matches a plain %s for %s, ties included"):format(method, pattern), function()
        for i, dtype in ipairs { "f32", "f16", "bf16" } do
          for j, shape in ipairs(shapes) do
            require("gpumem_spec_hooks").limit_simd((i + j) % 3 == 0 and "portable" or nil)
            compare(layers.random(shape[1], shape[2], j % 2 == 1 and 128 or 4),
              { method = method, pattern = pattern, target_sparsity = math.random(20, 80) / 100 },
              dtype, (i + j) % 4 == 0)
          end
        end
      end)
    end
  end

  it("prunes a view that is aligned only to its elements, and nothing around it", function()
    for dtype, bytes in pairs { f32 = 4, f16 = 2 } do
      for _, pattern in ipairs { "unstructured", "2:4", "row" } do
        local weight, config = layers.random(6, 20, 128), prune.config { pattern = pattern }
        local function framed(matrix)
          local list = table.move(matrix, 1, #matrix, 2, { 0.25 })
          list[#list + 1] = 0.25
          return list
        end
        local whole = assert(on.exec:upload(framed(weight), { dtype = dtype }))
        assert(prune.layer(on.exec, whole:view { shape = { 6, 20 }, offset = bytes }, config))
        assert.same(framed((reference.prune(weight, config))), whole:read())
      end
    end
  end)

  local function prune_list(list, sparsity, dtype)
    local storage = assert(on.exec:upload(list, { dtype = dtype }))
    return storage, assert(prune.layer(on.exec, storage, { target_sparsity = sparsity }))
  end

  it("prunes exactly the first half of a tensor of equal values", function()
    for _, dtype in ipairs { "f32", "f16", "bf16" } do
      local storage = prune_list({ 1, 1, 1, 1, 1, 1 }, 0.5, dtype)
      assert.same({ 0, 0, 0, 1, 1, 1 }, storage:read())
    end
  end)

  it("changes nothing when it prunes 7 weights to 50% a second time", function()
    local storage = prune_list({ 7, -1, 6, 2, -5, 3, 4 }, 0.5)
    assert.same({ 7, 0, 6, 0, -5, 0, 0 }, storage:read())
    assert.equal(4, prune.layer(on.exec, storage, {}).pruned)
    assert.same({ 7, 0, 6, 0, -5, 0, 0 }, storage:read())
  end)

  it("leaves 0, 40 and 40 zeros of 40 at the sparsities 0, 0.99 and 1", function()
    for sparsity, zeros in pairs { [0] = 0, [0.99] = 40, [1] = 40 } do
      local storage, report = prune_list(layers.list(layers.distinct(1, 40)), sparsity)
      assert.same({ zeros, zeros }, { layers.zeros(storage), report.pruned })
    end
  end)

  it("rounds a half to the even count, as the decimals meant it", function()
    for _, case in ipairs { { 5, 0.5, 2 }, { 3, 0.5, 2 }, { 150, 0.07, 10 }, { 50, 0.29, 14 } } do
      local _, report = prune_list(layers.list(layers.distinct(1, case[1])), case[2])
      assert.equal(case[3], report.pruned)
    end
  end)

  it("takes 29 of each 100 for Wanda at 0.29", function()
    local weight = layers.upload(on.exec, layers.distinct(2, 100))
    local report = assert(prune.layer(on.exec, weight, { method = "wanda", target_sparsity = 0.29 },
      { activations = layers.upload(on.exec, layers.distinct(3, 100)) }))
    assert.same({ 58, 58 }, { report.pruned, layers.zeros(weight) })
  end)

  it("writes +0.0, and leaves the sign of a zero that it keeps", function()
    local storage = prune_list({ -0.0, -0.0, -1, -2 }, 0.25)
    assert.equal(("<ffff"):pack(0.0, -0.0, -1, -2), storage:read_bytes())
    assert(prune.layer(on.exec, storage, { target_sparsity = 0.75 }))
    assert.equal(("<ffff"):pack(0.0, 0.0, 0.0, -2), storage:read_bytes())
  end)

  it("orders the smallest and the largest floats, whose scores would overflow", function()
    local storage = prune_list({ 3e-45, 1e-45, 3e38, 1e-39 }, 0.25)
    assert.equal(("<ffff"):pack(3e-45, 0, 3e38, 1e-39), storage:read_bytes())
    for _, pattern in ipairs { "unstructured", "column" } do
      local weight = assert(on.exec:upload { 3e38, 2e38 })
      assert(prune.layer(on.exec, weight, { method = "wanda", pattern = pattern },
        { activations = on.exec:upload({ 1e30, 1e30 }, { shape = { 1, 2 } }) }))
      assert.equal(("<ff"):pack(3e38, 0), weight:read_bytes())
    end
  end)

  it("gives Wanda the same mask from activations, their Gram matrix, or its diagonal", function()
    local weight, x = layers.distinct(6, 21), layers.random(9, 21, 8)
    local gram = reference.gram(x)
    local diagonal = reference.matrix(1, 21, function(_, j)
      return gram[(j - 1) * 21 + j]
    end)
    local function pruned(options)
      local storage = layers.upload(on.exec, weight)
      assert(prune.layer(on.exec, storage, { method = "wanda" }, options))
      return storage:read()
    end
    local expected = pruned { activations = layers.upload(on.exec, x) }
    assert.same(expected, pruned { gram = layers.upload(on.exec, gram) })
    assert.same(expected, pruned { gram = layers.upload(on.exec, gram, "f64") })
    assert.same(expected, pruned { gram_diagonal = on.exec:upload(layers.list(diagonal)) })
    assert.same(expected, pruned { gram = on.exec:upload(layers.list(diagonal)) })
  end)

  it("prunes what recorded work has yet to write", function()
    local storage = assert(on.exec:storage { 2, 2 })
    assert(storage:write { 4, 3, 2, 1 })
    assert(prune.layer(on.exec, storage, {}))
    assert.same({ "ready", { 4, 3, 0, 0 } }, { storage:state(), storage:read() })
  end)

  it("has nothing to prune in an empty weight", function()
    local report = assert(prune.layer(on.exec, on.exec:storage { 0, 4 }, { pattern = "2:4" }))
    assert.same({ 0, 0, 0 }, { report.pruned, report.total, report.sparsity })
  end)
end)
