-- DLPack from Lua, and executors on a given stream. spec/host/dlpack_test.c has foreign tensors.

local gpumem = require "gpumem"
local helpers = require "spec.exec.helpers"
local support = require "spec.support"

local fails = helpers.fails

describe("a DLPack tensor", function()
  it("keeps its storage alive, and comes back as a view of it", function()
    local device = support.device()
    local exec <close> = assert(gpumem.executor(device))
    local x = assert(exec:cast(assert(exec:upload { { 1, 2 }, { 3, 4 } }), "bf16"))
    local row = assert(x:rows(2, 2))
    local pointer = assert(row:dlpack())
    row:close()
    assert.equal(2, x:owner_count())
    local other <close> = assert(gpumem.executor(gpumem.simulator()))
    fails("InvalidArgument", "another device's", other:from_dlpack(pointer))
    local back = assert(exec:from_dlpack(pointer))
    assert.same({ "bf16", { 1, 2 }, 2 }, { back.dtype, back.shape, x:owner_count() })
    assert(back:fill(0))
    assert.same({ { 1, 2 }, { 0, 0 } }, x:to_table())
    assert.same({ 0, 3 }, assert(exec:from_dlpack(assert(exec:storage { 0, 3 }:dlpack()))).shape)
    assert.same({}, device:findings())
  end)

  it("comes back after the work that its holder queued", function()
    local device = support.device()
    local exec <close> = assert(gpumem.executor(device))
    local theirs <close> = assert(device:stream())
    local x = assert(exec:upload({ 1 }, { dtype = "u8" }))
    local under_x <close> = assert(x:block())
    local pointer = assert(x:dlpack(theirs.handle))
    assert(theirs:delay(20))
    assert(theirs:fill(under_x, 7))
    local back = assert(exec:from_dlpack(pointer, theirs.handle))
    assert.same({ 7, {} }, { back:get(1), device:findings() })
  end)

  it("is not made of storage without contents, nor read from just any value", function()
    local exec <close> = assert(gpumem.executor(support.device()))
    local blank = assert(exec:storage(1))
    fails("FailedPrecondition", "uninitialized", blank:dlpack())
    assert.equal(1, blank:owner_count())
    fails("InvalidArgument", "not the address", exec:from_dlpack(0))
    support.raises("light userdata", exec.from_dlpack, exec, blank)
  end)
end)

describe("an executor on a given stream", function()
  it("queues each operation at once, in order with the stream's other work", function()
    local device = support.device()
    local stream <close> = assert(device:stream())
    local exec = assert(gpumem.executor(device, { stream = stream }))
    local x, y = helpers.words(exec, { 1 }), helpers.words(exec, { 2 })
    local under_x <close> = assert(x:block())
    local under_y <close> = assert(y:block())
    assert(stream:fill(under_x, 1))
    assert(exec:copy(y, x))
    assert.same({ true, false }, { exec.stream == stream, y:needs_flush() })
    assert(stream:fill(under_x, 0))
    assert(stream:fill(assert(under_y:slice(1, 3)), 0))
    assert.same({ 1, 0 }, { y:get(1), x:get(1) })
    assert.is_true(exec:close())
    assert.is_true(stream:synchronize())
    assert.same({}, device:findings())
  end)

  it("is ordered with other executors, even one that has the same stream", function()
    for seed = 1, 4 do
      local device = support.device(seed)
      local lazy <close> = assert(gpumem.executor(device))
      local own <close> = assert(gpumem.executor(device, { stream = assert(device:stream()) }))
      local beside <close> = assert(gpumem.executor(device, { stream = lazy.stream }))
      local x = helpers.words(lazy, { 1 })
      local copies = {}
      for i, exec in ipairs { lazy, own, beside, lazy } do
        copies[i] = assert(exec:cast(assert(lazy:cast(x, "i8")), "i16"))
        assert(exec:copy(x, helpers.words(own, { i + 1 })))
      end
      for i, copy in ipairs(copies) do
        assert.equal(i, copy:get(1))
      end
      assert.same({}, device:findings())
    end
  end)

  it("refuses the stream of another device, or from before a recovery", function()
    local sim = gpumem.simulator { recoverable = true }
    local stream = assert(sim:stream())
    fails("StreamMisuse", "another device's",
      gpumem.executor(gpumem.simulator(), { stream = stream }))
    support.raises("must be a gpumem.stream", gpumem.executor, sim, { stream = 1 })
    local exec = assert(gpumem.executor(sim, { stream = stream }))
    assert(exec:fault())
    support.fails("Poisoned", stream:synchronize())
    assert.is_true(exec:close())
    fails("Poisoned", "the stream is from before", gpumem.executor(sim, { stream = stream }))
    local anew <close> = assert(gpumem.executor(sim, { stream = assert(sim:stream()) }))
    assert.equal(5, anew:upload { 5 }:get(1))
  end)
end)

it("a failed driver call under the array calls leaks nothing and spoils no input", function()
  local npy = require "gpumem.npy"
  local path = support.temp_path("array.npy")
  local sim = gpumem.simulator()
  local exec <close> = assert(gpumem.executor(sim, { stream = assert(sim:stream()) }))
  local x = assert(exec:upload { { 1, 2 }, { 3, 4 } })
  assert(npy.save(path, x))
  local fortran = support.temp_file("fortran.npy", (support.read_file(path):gsub("False", "True ")))
  local function steps()
    local turned <close> = assert(npy.load(exec, fortran))
    local y <close> = assert(exec:cast(turned, "u8"))
    local z <close> = assert(exec:storage({ 2, 2 }, "u8"))
    assert(exec:copy(z, y))
    local back <close> = assert(exec:from_dlpack(assert(z:dlpack())))
    assert(npy.save(path, back))
    return assert(back:get(1, 2))
  end
  steps()
  local calls, failures = 0, 0
  for _, count in pairs(support.calls_during(sim, steps)) do
    calls = calls + count
  end
  for after = 0, calls - 1 do
    sim:inject { after = after, error = "INVALID_VALUE" }
    local finished, result = pcall(steps)
    failures = failures + (finished and 0 or 1)
    assert(result == 3 or tostring(result):find "INVALID_VALUE", tostring(result))
    for _ = 1, 3 do
      exec:synchronize()
    end
    assert.same({ 3, 1 }, { steps(), #exec.resource:live() })
  end
  assert.same({ true, {} }, { failures > 10, sim:findings() })
end)
