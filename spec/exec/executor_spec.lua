local gpumem = require "gpumem"
local helpers = require "spec.exec.helpers"
local support = require "spec.support"

local R = gpumem.resource
local fails, words, blank = helpers.fails, helpers.words, helpers.blank

describe("an executor", function()
  local device, shift

  before_each(function()
    device = support.device()
    shift = helpers.shifter(device)
  end)

  after_each(function()
    assert.equal("healthy", device:health())
    assert.same({}, device:findings())
  end)

  it("shows its device, its resource and its stream", function()
    local memory = R.budget(R.pool(device), "1MiB")
    local exec <close> = assert(gpumem.executor(device, { resource = memory }))
    assert.is_true(exec.device == device and exec.resource == memory and exec.stream.id > 0)
    assert.matches("stream %d+, 0 recorded$", tostring(exec))
    fails("InvalidArgument", "another device's",
      gpumem.executor(gpumem.simulator(), { resource = memory }))
    exec:close()
    support.raises("closed gpumem.executor", exec.flush, exec)
  end)

  for name, make in pairs {
    direct = R.direct, async = R.async, pool = R.pool,
    guard = function(on) return R.guard(R.pool(on)) end,
  } do
    it("keeps the memory of queued work alive, and then frees it, over " .. name, function()
      local memory = make(device)
      local exec <close> = assert(gpumem.executor(device, { resource = memory }))
      local other <close> = assert(gpumem.executor(device, { resource = memory }))
      local value = words(exec, { 1, 2 })
      for step = 1, 6 do
        local on = step % 2 == 0 and exec or other
        local following = blank(on, 2)
        assert(shift(on, value, following, 1))
        value = following
        collectgarbage()
        assert(words(exec, { 99, 99 }):close())
      end
      assert.same({ 7, 8 }, value:read())
      value:close()
      assert.same({ 0, 0 }, { memory:stats().live_blocks, memory:stats().collected_blocks })
    end)
  end

  it("gives an event for what it flushes, even if that is nothing", function()
    local exec <close> = assert(gpumem.executor(device))
    local y = blank(exec, 1)
    assert(shift(exec, nil, y, 5))
    local done = assert(exec:flush())
    assert(device:stream():wait(done))
    assert(done:synchronize())
    assert.same({ true, "ready" }, { done:query(), y:state() })
    assert.is_true(exec:flush():synchronize())
  end)

  it("flushes a long queue by itself", function()
    local exec <close> = assert(gpumem.executor(device))
    local first, sum = blank(exec, 1), words(exec, { 0 })
    assert(shift(exec, nil, first, 1))
    for _ = 1, 300 do
      assert(shift(exec, sum, sum, 1))
    end
    assert.same({ false, true, { 300 } }, { first:needs_flush(), sum:needs_flush(), sum:read() })
  end)

  it("finds room that only garbage and its own queue were holding", function()
    local memory = R.budget(R.pool(device), 12)
    local exec <close> = assert(gpumem.executor(device, { resource = memory }))
    collectgarbage("stop")
    finally(function() collectgarbage("restart") end)
    local value = words(exec, { 0 })
    for _ = 1, 20 do
      local following = blank(exec, 1)
      assert(shift(exec, value, following, 1))
      value = following
    end
    assert.same({ 20 }, value:read())
  end)

  it("is not poisoned by running out of memory", function()
    local exec <close> = assert(gpumem.executor(device))
    support.fails("OutOfMemory", exec:storage(device:info().total_bytes))
    assert.same({ 1 }, words(exec, { 1 }):read())
  end)

  it("orders shared storage across the streams of two", function()
    local one <close> = assert(gpumem.executor(device))
    local two <close> = assert(gpumem.executor(device))
    assert.not_equal(one.stream.id, two.stream.id)
    local x, y = blank(one, 2), blank(two, 2)
    assert(one.stream:delay(5))
    assert(shift(one, nil, x, 1))
    assert(shift(two, x, y, 10))
    assert(two.stream:delay(5))
    assert(shift(one, nil, x, 2))
    assert.same({ { 2, 2 }, { 11, 11 } }, { x:read(), y:read() })
  end)

  it("refuses a bad launch whole, and records nothing", function()
    local exec <close> = assert(gpumem.executor(device))
    local elsewhere <close> = assert(gpumem.executor(gpumem.simulator()))
    local kernel, y = helpers.shift_kernel(device), blank(exec, 1)
    fails("InvalidArgument", "takes 4 arguments, not 3", exec:launch(kernel, {}, 1, 1, y))
    fails("InvalidArgument", "block's x", exec:launch(kernel, { block = 2048 }, 1, 1, nil, y))
    fails("InvalidArgument", "grid's x", exec:launch(kernel, { grid = 0 }, 1, 1, nil, y))
    fails("InvalidArgument", "shared", exec:launch(kernel, { shared = "1MiB" }, 1, 1, nil, y))
    fails("InvalidArgument", "out of range", exec:launch(kernel, {}, -1, 1, nil, y))
    fails("InvalidArgument", "argument 3 of 'shift' is another device's storage",
      exec:launch(kernel, {}, 1, 1, words(elsewhere, { 1 }), y))
    fails("InvalidArgument", "kernel 'shift' is another device's",
      exec:launch(helpers.shift_kernel(elsewhere.device), {}, 1, 1, nil, y))
    fails("InvalidArgument", "no fault is named 'oops'", exec:fault "oops")
    support.raises("must be storage or nil, not a gpumem.block",
      exec.launch, exec, kernel, {}, 1, 1, exec.resource:allocate(4), y)
    assert.same({ "uninitialized", 1 }, { y:state(), y:owner_count() })
    assert.matches("0 recorded", tostring(exec))
  end)

  it("finishes its work when it is closed or collected, and its storage lives on", function()
    for _, finish in ipairs { function(exec) exec:close() end, function() end } do
      local exec = assert(gpumem.executor(device))
      local y = blank(exec, 1)
      assert(shift(exec, nil, y, 5))
      finish(exec)
      exec = nil -- luacheck: no unused
      collectgarbage()
      assert.same({ "ready", { 5 } }, { y:state(), y:read() })
      local following <close> = assert(gpumem.executor(device))
      local z = blank(following, 1)
      assert(shift(following, y, z, 1) and y:fill(9))
      assert.same({ { 9 }, { 6 } }, { y:read(), z:read() })
    end
  end)

  it("does not pile up when it is dropped unclosed", function()
    local sim = gpumem.simulator()
    for _ = 1, 40 do
      assert(gpumem.executor(sim):storage(1))
    end
    collectgarbage()
    assert.is_true(sim:pools().streams <= 8)
  end)

  it("hands its context and its stream to the next", function()
    local first = assert(gpumem.executor(device))
    local id, during = first.stream.id, device:pools()
    first:close()
    assert.same(
      { sentinel = "healthy", contexts = during.contexts + 1, streams = during.streams + 1 },
      device:pools())
    local second <close> = assert(gpumem.executor(device))
    assert.same({ id, during }, { second.stream.id, device:pools() })
  end)
end)
