--- The rows that need a GPU. Each side is a process with a context of its own, and only one has
--- work on the GPU at a time.
local common = require "bench.rows.common"

local COPY = { name = "A device copy", lua = "operations.copy" }

local function exists(path)
  local file <close> = io.open(path)
  return file ~= nil
end

--- Three processes each hold the peak, so the traces that the user chose may be too large.
local function pool(options)
  local steps = options.smoke and 100 or 2000
  local loads = {
    { "100 live blocks", { "churn", 100, steps }, { "churn", 100, 10 * (100 + steps) - 100 } },
  }
  local sample = options.root .. "/examples/traces/distilgpt2_train.csv"
  if exists(sample) then
    loads[2] = { common.trace_name(sample), { "trace", sample, 1 }, { "trace", sample, 10 } }
  end
  local cases = {}
  for _, load in ipairs(loads) do
    local name, work, larger = table.unpack(load)
    for i, peer in ipairs { { "cuMemAllocAsync", 5 }, { "cuMemAlloc", 100 } } do
      cases[#cases + 1] = {
        work = "Pool in C, " .. name,
        unit = "operation",
        ours = common.allocator("pool", "cuda", work),
        peer = common.allocator(peer[1], "cuda", work, "`" .. peer[1] .. "`"),
        faster = peer[2],
        larger = i == 1 and common.allocator("pool", "cuda", larger) or nil,
        grown = "operations",
        rounds = 7,
      }
    end
  end
  return cases
end

--- 128 MiB in and as much out: more than any card's second-level cache.
local function silu(options)
  local power = options.smoke and 10 or 25
  return {
    common.lua_case {
      work = ("SiLU on 2^%d floats"):format(power),
      lua = "operations.silu",
      with = { device = "cuda", elements = 1 << power, repeats = options.smoke and 2 or 50 },
      grown = "elements",
      peer = COPY,
      faster = 0.85,
    },
  }
end

--- How far torch's results may be from ours. In 16 bits it rounds each softmax weight.
local ATTENTION_ERRORS = { f32 = 1e-3, f16 = 2e-3, bf16 = 1e-2 }

local function attention_case(work, with, grown)
  return common.lua_case {
    work = work .. ", " .. with.dtype,
    lua = "operations.attention",
    with = common.changed(with, { device = "cuda" }),
    grown = grown,
    peer = common.python("torch's fused kernel", "with_torch.attention"),
    agree = { error = ATTENTION_ERRORS[with.dtype] },
    rounds = 9,
  }
end

local function attention(options)
  local size = options.smoke and { heads = 1, length = 16, repeats = 1 }
    or { heads = 16, length = 2048, repeats = 10 }
  local function case(dtype, width, grown)
    return attention_case(("Causal attention, %d x %d x %d"):format(size.heads, size.length, width),
      common.changed(size, { dtype = dtype, width = width }), grown)
  end
  return { case("f32", 64, "heads"), case("f16", 64), case("bf16", 128) }
end

local function decode(options)
  local with = options.smoke and { heads = 2, key_heads = 1, length = 16, repeats = 1 }
    or { heads = 32, key_heads = 8, length = 4096, repeats = 50 }
  local work = ("A decode step of %d heads, with a cache of %d x %d x 128"):format(with.heads,
    with.key_heads, with.length)
  return { attention_case(work, common.changed(with, { dtype = "f16", width = 128 })) }
end

local function pruning(options, title, rows, with, case)
  local shape = options.smoke and { rows = 4, columns = 64 } or { rows = rows, columns = 4096 }
  return common.lua_case(common.changed({
    work = ("%s, %d x %d"):format(title, shape.rows, shape.columns),
    lua = "operations.prune",
    with = common.changed(common.changed(shape, with), { device = "cuda" }),
    grown = "rows",
    rounds = 7,
  }, case))
end

local function two_of_four(options)
  return {
    pruning(options, "The 2:4 kernel", 8192, { head_start_ms = 2 },
      { lua = "operations.two_of_four_kernel", peer = COPY, faster = 0.85 }),
    pruning(options, "Magnitude 2:4 with its checks", 8192,
      { method = "magnitude", pattern = common.TWO_OF_FOUR }, { peer = COPY }),
  }
end

local function beside_torch(options)
  local cases = {}
  for i, title in ipairs { "Magnitude", "Wanda" } do
    local method = title:lower()
    cases[i] = pruning(options, title .. " 50%", 4096, { method = method },
      { peer = common.python("torch", "with_torch." .. method), agree = common.BUT_FOR_TIES })
  end
  return cases
end

return {
  { name = "gpu-pool", about = "the pool, beside cuMemAllocAsync and cuMemAlloc", cases = pool },
  { name = "gpu-silu", about = "SiLU, beside a device copy", cases = silu },
  { name = "gpu-2:4", about = "2:4 by magnitude, beside a device copy", cases = two_of_four },
  { name = "gpu-attention", about = "causal attention, beside torch", cases = attention },
  { name = "gpu-decode", about = "attention over a cache, beside torch", cases = decode },
  { name = "gpu-prune", about = "magnitude and Wanda, beside torch", cases = beside_torch },
}
