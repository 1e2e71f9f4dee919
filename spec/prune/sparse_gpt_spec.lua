local layers = require "spec.prune.support"
local prune = require "gpumem.prune"
local reference = require "spec.prune.reference"
local support = require "spec.support"

describe("SparseGPT", function()
  local on = layers.fixture(before_each, after_each)
  local INPUTS, DEAD = 132, 130 -- a second block, and a partial one
  local x, gram, u

  setup(function()
    math.randomseed(2)
    local noise = layers.random(40, INPUTS, 8)
    x = reference.matrix(40, INPUTS, function(row, column)
      local first = (row - 1) * INPUTS
      return column == DEAD and 0 or noise[first + column] * (column % 3 + 1) + noise[first + 1]
    end)
    gram = reference.gram(x)
    u = reference.inverse_factor(gram)
  end)

  after_each(function()
    require("gpumem_spec_hooks").limit_simd()
  end)

  local function assert_near(expected, actual, tolerance)
    local masks_differ, worst = 0, 0
    for i, value in ipairs(expected) do
      masks_differ = masks_differ + ((value == 0) ~= (actual[i] == 0) and 1 or 0)
      worst = math.max(worst, math.abs(value - actual[i]) / math.max(math.abs(value), 1))
    end
    assert.equal(0, masks_differ)
    assert.near(0, worst, tolerance)
  end

  for _, case in ipairs {
    { pattern = "unstructured", rows = 35, dtype = "f32", tolerance = 1e-3 },
    { pattern = "unstructured", rows = 4, dtype = "bf16", tolerance = 1e-2, simd = "portable" },
    { pattern = "2:4", rows = 5, dtype = "f16", tolerance = 2e-3, transposed = true },
    { pattern = "1:3", rows = 2, dtype = "f32", tolerance = 1e-3, from_gram = true },
    { pattern = "50:132", rows = 1, dtype = "f32", tolerance = 1e-3 },
  } do
    it(("follows the paper for %s in %s"):format(case.pattern, case.dtype), function()
      layers.need_openblas(pending)
      require("gpumem_spec_hooks").limit_simd(case.simd)
      local weight = layers.random(case.rows, INPUTS, 128)
      local config =
        prune.config { method = "sparse_gpt", pattern = case.pattern, target_sparsity = 0.6 }
      local expected = reference.sparse_gpt(weight, config, gram, u)
      if case.transposed then
        weight, expected = reference.transpose(weight), reference.transpose(expected)
      end
      local storage = layers.upload(on.exec, weight, case.dtype)
      local report = assert(prune.layer(on.exec, storage, config, {
        activations = not case.from_gram and layers.upload(on.exec, x, case.dtype) or nil,
        gram = case.from_gram and layers.upload(on.exec, gram), transposed = case.transposed,
      }))
      assert_near(expected, storage:read(), case.tolerance)
      assert.equal(layers.zeros(storage), report.zeros)
      assert.near(report.zeros, report.pruned, case.rows) -- a dead input's zeros may be unchosen
    end)
  end

  local function identity(size, scale)
    return layers.upload(on.exec, reference.matrix(size, size, function(i, j)
      return i == j and scale or 0
    end))
  end

  it("takes the first of equal weights, row by row, whatever the activations' scale", function()
    layers.need_openblas(pending)
    for _, scale in ipairs { 1, 1e-30, 1e30 } do
      local storage = assert(on.exec:upload({ 1, 1, 1, 1, 1, 1, 1, 1, 1 }, { shape = { 3, 3 } }))
      local report = assert(prune.layer(on.exec, storage, { method = "sparse_gpt" },
        { activations = identity(3, scale) }))
      assert.same({ 4, { 0, 0, 0, 0, 1, 1, 1, 1, 1 } }, { report.pruned, storage:read() })
    end
  end)

  it("changes nothing at sparsity 0 or a second time, and leaves nothing at 1", function()
    layers.need_openblas(pending)
    local storage = layers.upload(on.exec, layers.distinct(5, 20))
    local options = { activations = layers.upload(on.exec, layers.distinct(30, 20)) }
    local function bytes_after(sparsity)
      assert(prune.layer(on.exec, storage, { method = "sparse_gpt", target_sparsity = sparsity },
        options))
      return storage:read_bytes()
    end
    assert.equal(storage:read_bytes(), bytes_after(0))
    assert.equal(bytes_after(0.5), bytes_after(0.5))
    assert.equal(("\0"):rep(400), bytes_after(1))
  end)

  it("refuses updates that overflow the dtype, and a gram that is none", function()
    layers.need_openblas(pending)
    local storage = assert(on.exec:upload({ 30000, 60000 }, { dtype = "f16" }))
    for text, values in pairs {
      ["beyond the range"] = { 1, 1, 1, 1 }, ["not positive definite"] = { 1, 5, 5, 1 },
    } do
      assert.matches(text, support.fails("InvalidArgument", prune.layer(on.exec, storage,
        { method = "sparse_gpt" }, { gram = on.exec:upload(values, { shape = { 2, 2 } }) })))
      assert.same({ 30000, 60000 }, storage:read())
    end
  end)

  it("is Unsupported without OpenBLAS, which Wanda does not need", function()
    local run = support.lua([[
      local gpumem, prune = require "gpumem", require "gpumem.prune"
      local exec = gpumem.executor(gpumem.device "cpu")
      local options = { activations = exec:upload({ 1, 2 }, { shape = { 1, 2 } }) }
      print(prune.layer(exec, exec:upload { 1, 2 }, { method = "wanda" }, options).pruned)
      print(prune.layer(exec, exec:upload { 1, 2 }, { method = "sparse_gpt" }, options))
    ]], "GPUMEM_OPENBLAS=" .. support.quote(support.temp_path("absent.so")))
    assert.matches("^1\nnil\tUnsupported: SparseGPT needs OpenBLAS .*absent.so.*install it",
      run.stdout)
  end)
end)
