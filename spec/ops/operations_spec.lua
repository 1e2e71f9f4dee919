-- SiLU and attention against float64, on every device, and on cpu with each set of instructions.

local gpumem = require "gpumem"
local reference = require "spec.ops.reference"
local support = require "spec.support"

local DTYPES = { "f32", "f16", "bf16" }
local SIMD_LEVELS = { "portable", "avx2", "avx512" }
local INFINITY, NAN = math.huge, 0 / 0

local device, exec

setup(function()
  device = support.device(7)
end)

before_each(function()
  math.randomseed(5)
  exec = assert(gpumem.executor(device))
end)

after_each(function()
  require("gpumem_spec_hooks").limit_simd()
  require("gpumem_spec_hooks").limit_capability()
  exec:close()
  assert.same({}, device:findings())
end)

local function count_of(shape)
  local count = 1
  for _, size in ipairs(shape) do
    count = count * size
  end
  return count
end

local function random_list(count, spread)
  local list = {}
  for i = 1, count do
    list[i] = (math.random() * 2 - 1) * spread
  end
  return list
end

-- With `skip`, a view that starts so many elements into NaNs and has more after it, so that a read
-- outside it spoils the result.
local function upload(list, dtype, shape, skip)
  if not skip then
    return assert(exec:upload(list, { dtype = dtype, shape = shape }))
  end
  local padded = {}
  for i = 1, #list + skip + 8 do
    padded[i] = list[i - skip] or NAN
  end
  local whole = assert(exec:upload(padded, { dtype = dtype }))
  return assert(whole:view { shape = shape, offset = skip * (whole.byte_len // #padded) })
end

local function assert_near(expected, absolute, relative, like, operation)
  for _, level in ipairs(device:info().backend == "cpu" and SIMD_LEVELS or { "portable" }) do
    if require("gpumem_spec_hooks").limit_simd(level) == level then
      local output <close> = assert(operation())
      assert.same({ like.dtype, like.shape }, { output.dtype, output.shape })
      local near, why = reference.compare(expected, assert(output:read()), like.dtype, absolute,
        relative)
      assert.is_true(near, ("%s [%s], %s: %s"):format(like.dtype, table.concat(like.shape, ", "),
        level, why))
    end
  end
end

describe("SiLU", function()
  local function check(x)
    assert_near(reference.silu(assert(x:read())), 2e-36, 6e-7, x, function()
      return exec:silu(x)
    end)
  end

  it("gives the known values", function()
    local y = assert(exec:silu(assert(exec:upload { 0.5, -0.5, 1, -1 })))
    assert.equal("recorded", y:state())
    assert.equal("0.311 -0.189 0.731 -0.269",
      ("%.3f %.3f %.3f %.3f"):format(table.unpack(y:read())))
  end)

  for _, dtype in ipairs(DTYPES) do
    it("takes any shape of " .. dtype, function()
      for _, shape in ipairs { { 1 }, { 3, 5 }, { 2047 }, { 4096 }, { 3, 1, 1367 } } do
        check(upload(random_list(count_of(shape), 12), dtype, shape))
      end
    end)

    it("takes unaligned views of " .. dtype, function()
      for _, skip in ipairs { 1, 2, 4 } do
        check(upload(random_list(4099, 12), dtype, { 4099 }, skip))
      end
    end)
  end

  it("takes huge, tiny and infinite values", function()
    local x = random_list(2500, 110)
    table.move({ 0, 1e-30, -1e-30, 3e38, -3e38, -87, -89, INFINITY, -INFINITY, NAN }, 1, 10, 1, x)
    check(upload(x, "f32", { #x }))
  end)

  for _, dtype in ipairs { "f16", "bf16" } do
    it("rounds its result to the nearest for every " .. dtype, function()
      local patterns = {}
      for bits = 0, 0xFFFF do
        patterns[bits + 1] = string.pack("I2", bits)
      end
      check(assert(exec:upload(table.concat(patterns), { dtype = dtype })))
    end)
  end

  it("gives the same in every part of an input larger than the host's cache", function()
    local host <close> = assert(gpumem.executor(assert(gpumem.device "cpu")))
    local period = assert(host:upload(random_list(1021, 12)))
    local x = assert(host:upload(period:read_bytes():rep(4200)))
    for _, level in ipairs(SIMD_LEVELS) do
      require("gpumem_spec_hooks").limit_simd(level)
      local y <close> = assert(host:silu(x))
      assert.is_true(y:read_bytes() == host:silu(period):read_bytes():rep(4200), level)
    end
  end)
end)

describe("attention", function()
  -- `case` has the options, and may have a dtype, the shape of the `cache`, a `skip` for each
  -- input, a `change` to make to their random lists, and a `tolerance`. With `older`, a GPU also
  -- runs the kernels that one without tensor cores would.
  local function check(shape, case)
    local lists, inputs, shapes = {}, {}, { shape, case.cache or shape, case.cache or shape }
    for i = 1, 3 do
      lists[i] = random_list(count_of(shapes[i]), 2)
    end
    if case.change then
      case.change(table.unpack(lists))
    end
    for i = 1, 3 do
      inputs[i] = upload(lists[i], case.dtype or "f32", shapes[i], case.skip and case.skip[i])
      lists[i] = assert(inputs[i]:read())
    end
    local options = {
      scale = case.scale, causal = case.causal, positions_first = case.positions_first,
    }
    local expected = reference.attention(lists[1], lists[2], lists[3], shape, options, case.cache)
    local has_two_kernels = inputs[1].dtype ~= "f32" and device:info().backend ~= "cpu"
    for _, capability in ipairs(case.older and has_two_kernels and { 80, 75 } or { 80 }) do
      require("gpumem_spec_hooks").limit_capability(capability)
      assert_near(expected, case.tolerance or 4e-6, 0, inputs[1], function()
        return exec:flash_attention(inputs[1], inputs[2], inputs[3], options)
      end)
    end
    return expected
  end

  for _, causal in ipairs { false, true } do
    describe(causal and "that is causal" or "over all keys", function()
      for _, shape in ipairs {
        { 4, 32 }, { 1, 1 }, { 1, 256 }, { 3, 5, 7 }, { 64, 8 }, { 128, 4 }, { 2, 129, 3 },
        { 261, 5 }, { 16, 64 }, { 67, 33 }, { 2, 35, 64 }, { 19, 65 }, { 66, 128 }, { 37, 256 },
      } do
        it("is right at " .. table.concat(shape, " x "), function()
          check(shape, { causal = causal })
        end)
      end

      for _, dtype in ipairs(DTYPES) do
        it("takes " .. dtype .. ", aligned or not", function()
          local function check_view(shape, skip)
            check(shape, { causal = causal, dtype = dtype, skip = skip, older = true })
          end
          check_view({ 2, 70, 8 }, { 4, 4, 4 })
          check_view({ 13, 20 }, { nil, nil, 1 })
          check_view({ 11, 80 }, { 2 })
          check_view({ 5, 131 }, { 3, 1, 2 })
        end)

        it("takes a longer cache of " .. dtype .. " with fewer heads, in either layout", function()
          for _, sizes in ipairs { { 4, 1, 2, 133, 8 }, { 6, 3, 2, 9, 7 }, { 2, 21, 1, 139, 4 } } do
            local heads, queries, k_heads, keys, width = table.unpack(sizes)
            check({ heads, queries, width },
              { causal = causal, dtype = dtype, cache = { k_heads, keys, width } })
            check({ queries, heads, width }, {
              causal = causal, dtype = dtype, cache = { keys, k_heads, width },
              positions_first = true, skip = { 8, 8, 8 }, older = true,
            })
          end
        end)

        it("keeps a NaN in a cache of " .. dtype .. " to the queries that see it", function()
          local expected = check({ 70, 2 }, {
            causal = causal, dtype = dtype, cache = { 191, 2 },
            change = function(_, k, v)
              v[2 * 124], v[2 * 131 - 1], k[2 * 188] = NAN, NAN, NAN
            end,
          })
          assert.same({ causal, false }, { expected[4] == expected[4], expected[6] == expected[6] })
        end)

        it("takes any scale for " .. dtype, function()
          for _, scale in ipairs { 0, -0.7, 1 } do
            check({ 21, 6 }, { causal = causal, dtype = dtype, scale = scale, cache = { 90, 6 } })
          end
        end)

        -- Whole numbers make the products exact in f32, so that near ties do not blur the result.
        it("does not overflow on large logits of " .. dtype, function()
          local function to_whole_numbers(q, k)
            for i = 1, #q do
              q[i], k[i] = math.floor(q[i] * 3), math.floor(k[i] * 3)
            end
          end
          for _, scale in ipairs { 8, 1e3, 1e6, -1e12, 1e30 } do
            check({ 140, 4 }, {
              causal = causal, dtype = dtype, scale = scale, change = to_whole_numbers,
              tolerance = 1e-5,
            })
          end
        end)

        it("gives no weight to whole tiles of logits of minus infinity in " .. dtype, function()
          local expected = check({ 150, 1 }, {
            causal = causal, dtype = dtype,
            change = function(q, k)
              for i = 1, #q do
                q[i], k[i] = 1 + math.abs(q[i]), i <= 135 and -INFINITY or k[i]
              end
            end,
          })
          assert.is_true(math.abs(expected[150]) < 2)
        end)

        it("keeps an infinity or a NaN of " .. dtype .. " to what depends on it", function()
          local expected = check({ 2, 90, 2 }, {
            causal = causal, dtype = dtype,
            change = function(q, k, v)
              q[7], v[2 * 30], v[2 * 83 - 1], k[180 + 2 * 70] = NAN, INFINITY, -INFINITY, NAN
              v[2 * 87], k[180 + 2 * 50] = -INFINITY, causal and INFINITY or 0
            end,
          })
          assert.equal(causal, math.abs(expected[2 * 29]) < 2)
        end)
      end
    end)
  end

  for _, dtype in ipairs { "f16", "bf16" } do
    it("takes whole and partial tiles of " .. dtype .. " at each width of tensor cores", function()
      check({ 131, 64 }, { causal = true, dtype = dtype })
      check({ 67, 1, 128 }, { causal = true, dtype = dtype, cache = { 130, 1, 128 },
        positions_first = true })
      check({ 3, 2, 256 }, { dtype = dtype, cache = { 67, 2, 256 }, positions_first = true })
      check({ 11, 130, 1 }, { causal = true, dtype = dtype })
    end)
  end

  it("keeps the weights that are too small for f16", function()
    local expected = check({ 1, 1 }, {
      dtype = "f16", cache = { 200, 1 },
      change = function(q, k, v)
        for i = 1, #k do
          q[1], k[i], v[i] = 1, i == 1 and 18 or 0, i == 1 and 0 or 50
        end
      end,
    })
    assert.is_true(expected[1] > 1e-4)
  end)

  it("lets no later key or value change a bit of a row", function()
    local q, k, v = random_list(80, 2), random_list(800, 2), random_list(800, 2)
    for _, dtype in ipairs(DTYPES) do
      local function all_but_the_last_row(last)
        k[793], v[794], v[800] = last, last, -last
        local output = assert(exec:flash_attention(upload(q, dtype, { 10, 8 }),
          upload(k, dtype, { 100, 8 }), upload(v, dtype, { 100, 8 }), { causal = true }))
        return assert(output:read_bytes()):sub(1, output.byte_len // 10 * 9)
      end
      local plain = all_but_the_last_row(0)
      for _, last in ipairs { 6e4, INFINITY, NAN } do
        assert.is_true(all_but_the_last_row(last) == plain, dtype)
      end
    end
  end)

  it("takes more queries than keys, unless it is causal", function()
    for _, dtype in ipairs(DTYPES) do
      check({ 2, 70, 4 }, { dtype = dtype, cache = { 1, 3, 4 } })
    end
  end)

  it("carries its softmax across tiles of keys in wide heads too", function()
    for _, head_dim in ipairs { 33, 65, 129 } do
      check({ 131, head_dim }, { causal = true })
    end
  end)

  it("takes one storage as all three inputs, and no options", function()
    local x = upload(random_list(40, 2), "f32", { 5, 8 })
    local list = assert(x:read())
    assert_near(reference.attention(list, list, list, x.shape, {}), 4e-6, 0, x, function()
      return exec:flash_attention(x, x, x)
    end)
  end)
end)

describe("an operation", function()
  local function zeros(shape, dtype)
    local storage = assert(exec:storage(shape, dtype))
    assert(storage:fill(0))
    return storage
  end

  local function assert_refuses(kind, text, method, ...)
    local allocations = exec.resource:stats().allocations
    assert.matches(text, support.fails(kind, exec[method](exec, ...)), 1, true)
    assert.equal(allocations, exec.resource:stats().allocations)
    assert.equal("healthy", device:health())
  end

  it("refuses wrong dtypes, shapes and sizes before it allocates", function()
    local function refuses(text, ...)
      assert_refuses("InvalidArgument", text, ...)
    end
    local function refuses_three(text, x, options)
      refuses(text, "flash_attention", x, x, x, options)
    end
    local q = zeros { 4, 32 }
    refuses("takes f32, f16 or bf16, but x is i32", "silu", zeros(4, "i32"))
    refuses("no size of zero, but x is [0]", "silu", zeros(0))
    refuses("k is f32 [32, 4]", "flash_attention", q, zeros { 32, 4 }, q)
    refuses("k is f32 [1, 4, 32]", "flash_attention", q, zeros { 1, 4, 32 }, q)
    local short, none, three = zeros { 3, 32 }, zeros { 0, 32 }, zeros { 3, 4, 32 }
    refuses("k and v alike, but k is f32 [3, 32]", "flash_attention", q, short, q)
    refuses("no size of zero, but k is [0, 32]", "flash_attention", q, none, none)
    refuses("no more queries than keys", "flash_attention", q, short, short, { causal = true })
    refuses("a multiple of k's", "flash_attention", zeros { 4, 4, 32 }, three, three)
    refuses("a multiple of k's", "flash_attention", zeros { 3, 2, 32 }, three, three,
      { positions_first = true })
    refuses_three("at most 8388608 elements for a position",
      assert(exec:storage({ 1, 32769, 256 }, "f16")), { positions_first = true })
    refuses("k is f32 [4, 32] and v is f16 [4, 32]", "flash_attention", q, q,
      zeros({ 4, 32 }, "f16"))
    refuses_three("but q is f64", zeros({ 4, 32 }, "f64"))
    refuses_three("[heads, seq_len, head_dim], but q is [128]", zeros(128))
    refuses_three("but q is [1, 1, 4, 32]", zeros { 1, 1, 4, 32 })
    refuses_three("no size of zero, but q is [0, 32]", zeros { 0, 32 })
    refuses_three("head_dim from 1 to 256, not 257", zeros { 2, 257 })
    for _, scale in ipairs { INFINITY, NAN, -1e39 } do
      refuses_three("takes a scale from", q, { scale = scale })
    end
  end)

  it("refuses an input that is uninitialized or on another device", function()
    local q, blank = zeros { 4, 32 }, assert(exec:storage { 4, 32 })
    local other <close> = assert(gpumem.executor(assert(gpumem.simulator())))
    local foreign = assert(other:upload(random_list(128, 1), { shape = { 4, 32 } }))
    assert_refuses("FailedPrecondition", "uninitialized", "silu", blank)
    assert_refuses("FailedPrecondition", "uninitialized", "flash_attention", q, q, blank)
    assert_refuses("InvalidArgument", "device", "silu", foreign)
    assert_refuses("InvalidArgument", "device", "flash_attention", q, foreign, q)
  end)

  it("raises on misuse", function()
    local q = zeros { 4, 32 }
    support.raises("gpumem.storage", exec.silu, exec, { 1 })
    support.raises("too many arguments", exec.silu, exec, q, q)
    support.raises("gpumem.storage", exec.flash_attention, exec, q, q)
    support.raises("casual", exec.flash_attention, exec, q, q, q, { casual = true })
    support.raises("causal", exec.flash_attention, exec, q, q, q, { causal = 1 })
    support.raises("scale must be a number", exec.flash_attention, exec, q, q, q, { scale = "1" })
    q:close()
    support.raises("closed", exec.silu, exec, q)
  end)
end)
