local gpumem = require "gpumem"
local helpers = require "spec.exec.helpers"
local support = require "spec.support"

local fails = helpers.fails

local function count_to(count)
  local list = {}
  for i = 1, count do
    list[i] = i
  end
  return list
end

describe("storage as an array", function()
  local device, exec

  before_each(function()
    device = support.device()
    exec = assert(gpumem.executor(device))
  end)

  after_each(function()
    assert.is_true(exec:close())
    assert.same({}, device:findings())
  end)

  it("takes its shape from nested lists, and gives them back", function()
    for shape, lists in pairs {
      [{ 2, 1, 2 }] = { { { 1, 2 } }, { { 3, 4 } } }, [{ 2, 0 }] = { {}, {} }, [{ 0 }] = {},
    } do
      local x = assert(exec:upload(lists))
      assert.same({ shape, lists, #lists }, { x.shape, x:to_table(), #x })
      assert.is_true(x:write(lists))
    end
    local scalar = assert(exec:upload({ 7 }, { shape = {}, dtype = "i8" }))
    assert.same({ 7, 7 }, { scalar:to_table(), scalar:get() })
    support.raises("no length", function() return #scalar end)
    fails("InvalidArgument", "too large", exec:storage { 1 << 40, 0 }:to_table())
  end)

  it("refuses ragged lists, and allocates nothing", function()
    fails("InvalidArgument", "ragged: element 2 ", exec:upload { { 1, 2 }, { 3 } })
    fails("InvalidArgument", "ragged: element 2 ", exec:upload { { 1 }, 2 })
    fails("InvalidArgument", "ragged: element 2 ", exec:upload { {}, { 1 } })
    fails("InvalidArgument", "ragged: element [2, 1]", exec:upload { { 1 }, { { 2 } } })
    fails("InvalidArgument", "element [1, 2], 256", exec:upload({ { 1, 256 } }, { dtype = "u8" }))
    fails("InvalidArgument", "shape [1, 2]", exec:upload({ { 1, 2 } }, { shape = { 2, 1 } }))
    local cycle = {}
    cycle[1] = cycle
    fails("InvalidArgument", "at most 8 deep", exec:upload(cycle))
    support.raises("element [1, 2] is a string", exec.upload, exec, { { 1, "2" } })
    support.raises("no other keys", exec.upload, exec, { { 1, n = 1 } })
    assert.equal(0, exec.resource:stats().allocations)
  end)

  it("gives an element, and views of rows", function()
    local x = assert(exec:upload { { 1, 2 }, { 3, 4 }, { 5, 6 } })
    local tail = assert(x:rows(2, 3))
    assert.same({ 5, 4, { { 5, 6 } } }, { x:get(3, 1), tail:get(1, 2), tail:rows(2, 2):to_table() })
    assert.same({ true, { 0, 2 } }, { tail:same_as(x), x:rows(4, 3).shape })
    fails("InvalidArgument", "dimension 2 of [3, 2] has no index 3", x:get(1, 3))
    fails("InvalidArgument", "no index 0", x:get(0, 1))
    fails("InvalidArgument", "which is 2, not 1", x:get(1))
    support.raises("integer", x.get, x, 1.5, 1)
    for _, range in ipairs { { 0, 1 }, { 1, 4 }, { 3, 1 }, { 5, 4 }, { 1, -1 } } do
      fails("InvalidArgument", "[3, 2] has no rows", x:rows(range[1], range[2]))
    end
    fails("FailedPrecondition", "uninitialized", exec:storage(1):get(1))
  end)

  it("prints its corners only when it is ready, and changes no state", function()
    local x = assert(exec:upload(count_to(14), { shape = { 2, 7 }, dtype = "i16" }))
    assert.equal("gpumem.storage: i16 [2, 7], 28 B, ready: "
      .. "{{1, 2, 3, ..., 5, 6, 7}, {8, 9, 10, ..., 12, 13, 14}}", tostring(x))
    assert.matches("{0.1, nan, -inf}", tostring(exec:upload { 0.1, 0 / 0, -1 / 0 }), 1, true)
    local y = assert(exec:cast(x, "u8"))
    assert.matches("14 B, recorded$", tostring(y))
    assert(exec:flush())
    assert.matches("14 B, submitted$", tostring(y))
    local deep = assert(exec:upload(("\0"):rep(3 ^ 8), { shape = { 3, 3, 3, 3, 3, 3, 3, 3 },
      dtype = "u8" }))
    assert.equal(256, select(2, tostring(deep):gsub("0", "")))
    y:close()
    assert.equal("gpumem.storage: closed", tostring(y))
  end)

  it("is filled row by row", function()
    local cache = assert(exec:storage { 3, 2 })
    local row = assert(exec:upload { 1, 2 })
    fails("FailedPrecondition", "fill the whole first", exec:copy(cache:rows(1, 1), row))
    assert(cache:fill(0))
    assert.is_true(exec:copy(cache:rows(1, 1), row))
    assert.is_true(exec:copy(cache:rows(3, 3), cache:rows(1, 1)))
    fails("InvalidArgument", "overlap", exec:copy(cache:rows(1, 2), cache:rows(2, 3)))
    fails("InvalidArgument", "f32 [2] into f32 [3, 2]", exec:copy(cache, row))
    fails("InvalidArgument", "f32 [2, 3] into", exec:copy(cache, cache:view { shape = { 2, 3 } }))
    fails("InvalidArgument", "cast it", exec:copy(row, exec:cast(row, "i32")))
    fails("FailedPrecondition", "the source of copy is uninit", exec:copy(row, exec:storage(2)))
    local other <close> = assert(gpumem.executor(gpumem.simulator()))
    fails("InvalidArgument", "another device's", exec:copy(row, other:upload { 3, 4 }))
    assert.same({ { 1, 2 }, { 0, 0 }, { 1, 2 } }, cache:to_table())
  end)

  it("is cast between every pair of dtypes", function()
    local dtypes = { "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f16", "bf16", "f32",
      "f64" }
    for _, from in ipairs(dtypes) do
      local x = assert(exec:upload({ { 0, 1, 127 } }, { dtype = from }))
      for _, to in ipairs(dtypes) do
        local y <close> = assert(exec:cast(x, to))
        assert.same({ to, { { 0, 1, 127 } }, false }, { y.dtype, y:to_table(), y:same_as(x) })
      end
    end
    assert.same({ 0, 2 }, exec:cast(exec:storage { 0, 2 }, "u8").shape)
    fails("InvalidArgument", "no dtype is named 'int'", exec:cast(exec:upload { 1 }, "int"))
  end)

  it("is cast by fixed rules where a value does not fit", function()
    local function cast(values, from, to)
      return assert(exec:cast(assert(exec:upload(values, { dtype = from })), to))
    end
    local reals = { -1.9, 1.9, 1e30, -1e30, 0 / 0, 1 / 0 }
    assert.same({ -1, 1, 127, -128, 0, 127 }, cast(reals, "f32", "i8"):read())
    assert.same({ 0, 1, -1, 0, 0, -1 }, cast(reals, "f64", "u64"):read())
    assert.same({ -1, 1, math.maxinteger, math.mininteger, 0, math.maxinteger },
      cast(reals, "bf16", "i64"):read())
    assert.same({ 255, 44 }, cast({ -1, 300 }, "i32", "u8"):read())
    assert.same({ 1 / 0, -1 / 0, 65504 }, cast({ 65520, -1e300, 65519 }, "f64", "f16"):read())
    assert.equal("\0\x7E\0\x7E", cast({ 0 / 0, -(0 / 0) }, "f32", "f16"):read_bytes())
    -- Each of these lies just above a tie, which rounding twice would lose.
    assert.equal(1 + 2 ^ -10, cast({ 1 + 2 ^ -11 + 2 ^ -40 }, "f64", "f16"):get(1))
    assert.equal(2 ^ 62 + 2 ^ 39, cast({ (1 << 62) + (1 << 38) + 1 }, "i64", "f32"):get(1))
    assert.equal(2 ^ 63 + 2 ^ 56, cast({ (1 << 63) + (1 << 55) + 1 }, "u64", "bf16"):get(1))
  end)

  local function check_permute(shape, order, dtype)
    local strides, count, permuted = {}, 1, {}
    for i = #shape, 1, -1 do
      strides[i], count, permuted[i] = count, count * shape[i], shape[order[i]]
    end
    local values, want = {}, {}
    for place = 0, count - 1 do
      local rest, source = place, 0
      for i = #shape, 1, -1 do
        source, rest = source + rest % permuted[i] * strides[order[i]], rest // permuted[i]
      end
      values[place + 1], want[place + 1] = place % 251, source % 251
    end
    local y = assert(exec:permute(assert(exec:upload(values, { shape = shape, dtype = dtype })),
      order))
    assert.same(permuted, y.shape)
    assert.equal(table.concat(want, " "), table.concat(y:read(), " "))
  end

  it("is permuted in any order", function()
    math.randomseed(16)
    local dtypes = { "u8", "i16", "u32", "i64" }
    for trial = 0, 44 do
      local shape, order = {}, {}
      for i = 1, trial % 9 do
        shape[i] = math.random(3)
        table.insert(order, math.random(i), i)
      end
      check_permute(shape, order, dtypes[trial % 4 + 1])
    end
    check_permute({ 33, 40 }, { 2, 1 }, "u32")
    check_permute({ 17, 2, 35 }, { 3, 2, 1 }, "u8")
    check_permute({ 34, 2, 17 }, { 2, 1, 3 }, "i16")
    check_permute({ 2, 0, 3 }, { 3, 1, 2 }, "i64")
  end)

  it("refuses an order that is no permutation, and allocates nothing", function()
    local x = assert(exec:upload { { 1, 2 } })
    for _, order in ipairs { { 1 }, { 1, 1 }, { 0, 1 }, { 2, 3 }, { 1.5, 2 }, { 2, 1, 3 } } do
      fails("InvalidArgument", "each of the 2 dimensions", exec:permute(x, order))
    end
    assert.equal(1, exec.resource:stats().allocations)
  end)

  it("is copied, cast and permuted in a plan", function()
    local x, out = assert(exec:upload { { 0, 0 }, { 0, 0 } }), assert(exec:storage({ 2, 2 }, "i8"))
    local plan <close> = assert(exec:capture(function()
      return exec:copy(out, exec:cast(exec:permute(x, { 2, 1 }), "i8"))
    end))
    for step = 1, 2 do
      assert(x:write { { step, 2 }, { 3, 4 } })
      assert(plan:submit())
      assert.same({ { step, 3 }, { 2, 4 } }, out:to_table())
    end
  end)
end)

describe("printing storage on a simulator", function()
  it("hides no race", function()
    local sim = gpumem.simulator()
    local exec <close> = assert(gpumem.executor(sim))
    local block <close> = assert(exec.resource:allocate(4, exec.stream))
    assert(exec.stream:fill(block, 1))
    assert.matches("{5}$", tostring(exec:upload { 5 }))
    assert(sim:stream():fill(block, 2))
    assert.equal("Race", sim:findings()[1].kind)
  end)

  it("leaves out values that it cannot read", function()
    local sim = gpumem.simulator()
    local exec <close> = assert(gpumem.executor(sim))
    local x = assert(exec:upload { 1, 2 })
    sim:inject { call = "cuMemcpyDtoHAsync", after = 1, error = "INVALID_VALUE" }
    assert.matches("ready$", tostring(x))
    assert(exec:fault())
    assert.matches("ready$", tostring(x))
  end)
end)
