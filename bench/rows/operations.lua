--- Pruning, the built-in operations and plans, on `cpu`.
local common = require "bench.rows.common"
local side = require "bench.harness.side"

local function layer(options, method, width, pattern)
  width = options.smoke and 256 or width
  return { device = "cpu", method = method, pattern = pattern, rows = width, columns = width }
end

local function pruning(title, with, case)
  return {
    common.lua_case(common.changed({
      work = ("%s, %d x %d"):format(title, with.rows, with.columns),
      lua = "operations.prune",
      with = with,
      grown = "rows",
      agree = common.BUT_FOR_TIES,
      rounds = 7,
    }, case)),
  }
end

local function magnitude(options)
  return pruning("Magnitude 50%", layer(options, "magnitude", 4096),
    { peer = common.python("`numpy.partition`", "with_numpy.magnitude"), faster = 3 })
end

local function wanda(options)
  return pruning("Wanda 50%", layer(options, "wanda", 4096),
    { peer = common.python("NumPy by rows", "with_numpy.wanda"), faster = 1.5 })
end

local function two_of_four(options)
  return pruning("Magnitude 2:4", layer(options, "magnitude", 4096, common.TWO_OF_FOUR),
    { peer = common.python("NumPy by rows", "with_numpy.two_of_four"), faster = 4 })
end

--- Rounding can change a choice near the threshold, and the rest of that row with it.
local function sparse_gpt(options)
  return pruning("SparseGPT 50%", layer(options, "sparse_gpt", 2048), {
    peer = common.python("The same in torch", "with_torch.sparse_gpt"),
    faster = 2,
    agree = { error = 0.05, zeros = 0.005 },
    rounds = 5,
  })
end

--- The layer is pruned once, in a new process, as a user's first would be.
local function check_assertions(case, result, options)
  local golden = require "gpumem.golden"
  result.measurements = assert(side.once(case.ours, options)).report.measurements
  local passed, verdicts = golden.evaluate(golden.performance_assertions(), result.measurements)
  for _, verdict in ipairs(verdicts) do
    passed = passed and verdict.passed
  end
  result.met = passed
end

local function assertions(options)
  local cases = {}
  for i, title in ipairs { "Magnitude", "Wanda" } do
    cases[i] = pruning(title .. " 50%", layer(options, title:lower(), 4096),
      { table = "assertions", measure = check_assertions })[1]
  end
  return cases
end

local function silu(options)
  local power = options.smoke and 12 or 24
  return {
    common.lua_case {
      work = ("SiLU on 2^%d floats"):format(power),
      lua = "operations.silu",
      with = { device = "cpu", elements = 1 << power },
      grown = "elements",
      peer = common.python("torch, with `out=`", "with_torch.silu"),
      faster = 1,
      agree = { error = 1e-6 },
    },
  }
end

local function attention(options)
  local length = options.smoke and 64 or 2048
  return {
    common.lua_case {
      work = ("Causal attention, %d x 64"):format(length),
      lua = "operations.attention",
      with = { device = "cpu", heads = 1, length = length, width = 64 },
      grown = "heads",
      peer = common.python("torch's fused kernel", "with_torch.attention"),
      faster = 1,
      agree = { error = 1e-5 },
    },
  }
end

local function plan(options)
  return {
    common.lua_case {
      work = "A plan of 100 small operations",
      unit = "operation",
      lua = "operations.plan",
      with = { device = "cpu", operations = 100, times = options.smoke and 2 or 200 },
      grown = "operations",
      peer = { name = "100 calls from Lua", lua = "operations.calls" },
      faster = 3,
      agree = { error = 0 },
    },
  }
end

return {
  { name = "prune-magnitude", about = "magnitude pruning, beside NumPy", cases = magnitude },
  { name = "prune-wanda", about = "Wanda, beside NumPy", cases = wanda },
  { name = "prune-2:4", about = "2:4 by magnitude, beside NumPy", cases = two_of_four },
  { name = "prune-sparsegpt", about = "SparseGPT, beside torch", cases = sparse_gpt },
  { name = "prune-assertions", about = "the six assertions on a large layer", cases = assertions },
  { name = "silu", about = "SiLU, beside torch", cases = silu },
  { name = "attention", about = "causal attention, beside torch", cases = attention },
  { name = "plan", about = "a plan, beside the same calls from Lua", cases = plan },
}
