-- The kernels against their twins, on layers that take several blocks, chunks and threads; and
-- both against what the methods' authors' code gives.

local gpumem = require "gpumem"
local layers = require "spec.prune.support"
local prune = require "gpumem.prune"
local support = require "spec.support"

local devices = { sim = gpumem.simulator { seed = 3 }, cpu = gpumem.device "cpu" }

local function on_device(name, fn)
  local device = devices[name]
  device:clear_findings()
  local exec <close> = assert(gpumem.executor(device))
  local result = fn(exec)
  assert.same({}, device:findings())
  return result
end

describe("the kernels and the twins", function()
  -- Random bits, with exponents from a narrow range so that near ties are common.
  local function bytes_of(dtype, count)
    local words, mask, bits = {}, 0x807FFFFF807FFFFF, 0x3F0000003F000000
    if dtype ~= "f32" then
      mask, bits = 0x83FF83FF83FF83FF, 0x3C003C003C003C00
    end
    local length = count * (dtype == "f32" and 4 or 2)
    for i = 1, length // 8 + 1 do
      words[i] = ("<i8"):pack(math.random(0) & mask | bits)
    end
    return table.concat(words):sub(1, length)
  end

  for _, case in ipairs {
    { "magnitude", "unstructured", "f32", 131, 301 },
    { "magnitude", "unstructured", "bf16", 301, 131, transposed = true },
    { "magnitude", "unstructured", "f16", 17, 2500 },
    { "magnitude", "1x2", "f32", 41, 451 },
    { "wanda", "unstructured", "f32", 3, 4500 },
    { "wanda", "2:4", "f16", 31, 2300 },
    { "wanda", "3:7", "f32", 3, 2800 },
    { "wanda", "row", "bf16", 11, 2300 },
    { "wanda", "column", "f32", 9, 2100 },
    { "wanda", "3x1100", "f32", 10, 2300 },
  } do
    local method, pattern, dtype, rows, columns = table.unpack(case)
    it(("give the same bits for %s, %s, %s"):format(method, pattern, dtype), function()
      math.randomseed(rows)
      local weights, samples = bytes_of(dtype, rows * columns), bytes_of(dtype, 3 * columns)
      local function pruned(exec)
        local weight = assert(exec:upload(weights, { dtype = dtype, shape = { rows, columns } }))
        local report = assert(prune.layer(exec, weight,
          { method = method, pattern = pattern, target_sparsity = 0.43 }, {
            activations = exec:upload(samples, { dtype = dtype, shape = { 3, columns } }),
            transposed = case.transposed,
          }))
        assert.near(0.5, report.sparsity, 0.15)
        return ("%d %d %s"):format(report.pruned, report.zeros, weight:read_bytes())
      end
      local expected = on_device("sim", pruned)
      finally(require("gpumem_spec_hooks").limit_simd)
      for _, level in ipairs { "portable", "avx2" } do
        require("gpumem_spec_hooks").limit_simd(level)
        assert.is_true(expected == on_device("cpu", pruned), level)
      end
    end)
  end
end)

describe("the authors' reference layer", function()
  local path = support.shared_data("pruning/reference.safetensors")

  local function load(exec, name)
    local file <close> = assert(require("gpumem.safetensors").open(path))
    return assert(file:load(exec, name))
  end

  local function pruned(exec, method, pattern)
    if not path then
      support.skip(pending, "data", "the shared data is absent")
    end
    local weight = load(exec, "weight")
    assert(prune.layer(exec, weight, { method = method, pattern = pattern },
      { activations = load(exec, "activations") }))
    return weight
  end

  -- ||(W - W') X^T||. Both devices give one result, so it is worked out once.
  local known_errors = {}
  local function output_error(exec, storage)
    local bytes = storage:read_bytes()
    if not known_errors[bytes] then
      local w, x, sum = load(exec, "weight"):read(), load(exec, "activations"):read(), 0
      for i, value in ipairs(storage:read()) do
        w[i] = w[i] - value
      end
      for row = 0, #w - 1, 256 do
        for sample = 0, #x - 1, 256 do
          local output = 0
          for j = 1, 256 do
            output = output + w[row + j] * x[sample + j]
          end
          sum = sum + output * output
        end
      end
      known_errors[bytes] = math.sqrt(sum)
    end
    return known_errors[bytes]
  end

  local PATTERNS = { ["50"] = "unstructured", ["2_4"] = "2:4", ["4_8"] = "4:8" }

  for _, device in ipairs { "cpu", "sim" } do
    for name in ("magnitude_50 magnitude_2_4 wanda_50 wanda_2_4 wanda_4_8"):gmatch("%S+") do
      it(("is %s exactly on %s"):format(name, device), function()
        on_device(device, function(exec)
          local method, pattern = name:match("(%a+)_(.*)")
          local actual = pruned(exec, method, PATTERNS[pattern]):read_bytes()
          assert.is_true(load(exec, name):read_bytes() == actual)
        end)
      end)
    end

    for _, pattern in ipairs { "50", "2_4" } do
      it(("is as good as sparsegpt_%s on %s"):format(pattern, device), function()
        layers.need_openblas(pending)
        on_device(device, function(exec)
          local ours = pruned(exec, "sparse_gpt", PATTERNS[pattern])
          local theirs = load(exec, "sparsegpt_" .. pattern)
          local differing, expected = 0, theirs:read()
          for i, value in ipairs(ours:read()) do
            differing = differing + ((value == 0) ~= (expected[i] == 0) and 1 or 0)
          end
          assert.equal(#expected // 2, layers.zeros(ours))
          assert.near(0, differing / #expected, 0.005)
          if not support.sanitized then -- Lua's arithmetic alone, and slow there
            assert.near(1, output_error(exec, ours) / output_error(exec, theirs), 0.005)
          end
        end)
      end)
    end
  end
end)
