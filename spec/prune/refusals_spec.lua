local gpumem = require "gpumem"
local layers = require "spec.prune.support"
local prune = require "gpumem.prune"
local support = require "spec.support"

describe("a layer that cannot be pruned", function()
  local on = layers.fixture(before_each, after_each)

  local function ones(shape, changes, dtype)
    local count, list = 1, {}
    for _, size in ipairs(shape) do
      count = count * size
    end
    for i = 1, count do
      list[i] = changes and (changes[i] or changes.all) or 1
    end
    return assert(on.exec:upload(list, { shape = shape, dtype = dtype }))
  end

  local function refused(text, weight, config, options)
    collectgarbage("stop") -- so that only the layer's own scratch can change the count
    local before, live = weight:read_bytes(), on.exec.resource:stats().live_bytes
    local results = table.pack(prune.layer(on.exec, weight, config, options))
    assert(on.exec:synchronize())
    local still_live = on.exec.resource:stats().live_bytes
    collectgarbage("restart")
    assert.matches(text, support.fails("InvalidArgument", table.unpack(results, 1, 3)), 1, true)
    assert.same({ before, live }, { weight:read_bytes(), still_live })
  end

  it("has its first NaN or infinity named", function()
    for _, dtype in ipairs { "f32", "f16", "bf16" } do
      refused("a NaN at row 2, column 7", ones({ 3, 8 }, { [24] = 0 / 0 }, dtype), {})
      refused("an infinity at row 0, column 0", ones({ 3, 8 }, { -1 / 0, [9] = 0 / 0 }, dtype),
        { pattern = "2:4" })
    end
    refused("a NaN at row 1, column 0", ones({ 4, 3 }, { [4] = 0 / 0 }), { method = "wanda" },
      { transposed = true, activations = ones { 2, 4 } })
  end)

  it("has the wrong dtype, rank or width", function()
    refused("f32, f16 or bf16, not i32", ones({ 2, 2 }, nil, "i32"), {})
    refused("f32, f16 or bf16, not f64", ones({ 2, 2 }, nil, "f64"), {})
    refused("not [2, 2, 2]", ones { 2, 2, 2 }, {})
    refused("6 inputs, which pattern.m (4)", ones { 4, 6 }, { pattern = "2:4" })
    refused("6 inputs, which pattern.m (4)", ones { 6, 4 }, { pattern = "2:4" },
      { transposed = true })
    refused("target_sparsity", ones { 2, 2 }, { target_sparsity = 2 })
  end)

  for _, method in ipairs { "wanda", "sparse_gpt" } do
    it("has calibration that " .. method .. " cannot use", function()
      if method == "sparse_gpt" then
        layers.need_openblas(pending)
        refused("not gram_diagonal", ones { 2, 4 }, { method = method },
          { gram_diagonal = ones { 4 } })
      end
      for text, options in pairs {
        ["needs calibration"] = {},
        ["both activations and gram"] = { activations = ones { 1, 4 }, gram = ones { 4, 4 } },
        ["[samples, 4] for a weight with 4 inputs, not [4, 2]"] = { activations = ones { 4, 2 } },
        ["[samples, 2] for"] = { activations = ones { 3, 4 }, transposed = true },
        ["[4, 4] for a weight with 4 inputs, not [3, 4]"] = { gram = ones { 3, 4 } },
        ["not [4]"] = { activations = ones { 4 } },
        ["no samples"] = { activations = on.exec:storage { 0, 4 } },
        ["not i32"] = { activations = ones({ 2, 4 }, nil, "i32") },
        ["all zero (activations)"] = { activations = ones({ 2, 4 }, { all = 0 }) },
        ["all zero (gram)"] = { gram = ones({ 4, 4 }, { all = 0 }) },
        ["a NaN in column 1 of activations"] = { activations = ones({ 90, 4 }, { [358] = 0 / 0 }) },
        ["an infinity in column 0 of activations"] = { activations = ones({ 1, 4 }, { 1 / 0 }) },
        ["a NaN in column 0 of gram"] = { gram = ones({ 4, 4 }, { [13] = 0 / 0 }) },
        ["-2 in column 1 of gram"] = { gram = ones({ 4, 4 }, { [6] = -2 }) },
      } do
        refused(text, ones { 2, 4 }, { method = method }, options)
      end
    end)
  end

  it("is uninitialized", function()
    support.fails("FailedPrecondition", prune.layer(on.exec, on.exec:storage { 2, 2 }, {}))
  end)

  it("stays as it was whichever allocation fails, and leaves no scratch", function()
    for _, pattern in ipairs { "unstructured", "2x2" } do
      local weight, x = layers.upload(on.exec, layers.distinct(4, 4)), ones { 2, 4 }
      local before, failures = weight:read_bytes(), 0
      repeat
        local resource = gpumem.resource.faulty(on.exec.resource, { after = failures, every = 1 })
        local exec <close> = assert(gpumem.executor(on.device, { resource = resource }))
        local report, message, kind = prune.layer(exec, weight,
          { method = "wanda", pattern = pattern }, { activations = x, transposed = true })
        assert(exec:synchronize())
        assert.equal(0, resource:stats().live_bytes)
        if not report then
          support.fails("OutOfMemory", report, message, kind)
          assert.equal(before, weight:read_bytes())
          failures = failures + 1
        end
      until report
      assert.is_true(failures >= 5)
      assert.equal(8, layers.zeros(weight))
    end
  end)

  it("raises on misuse", function()
    local weight = ones { 2, 2 }
    support.raises("must be an executor, not a device", prune.layer, on.device, weight, {})
    support.raises("must be a storage, not a table", prune.layer, on.exec, { 1, 2 }, {})
    support.raises("unknown option 'grams'", prune.layer, on.exec, weight, {}, { grams = weight })
    support.raises("'gram' must be a storage", prune.layer, on.exec, weight, {}, { gram = 1 })
    support.raises("sparsty", prune.layer, on.exec, weight, { sparsty = 1 })
    weight:close()
    support.raises("closed", prune.layer, on.exec, weight, {})
  end)
end)
