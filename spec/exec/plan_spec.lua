local gpumem = require "gpumem"
local helpers = require "spec.exec.helpers"
local support = require "spec.support"

local fails, words, blank = helpers.fails, helpers.words, helpers.blank

describe("a plan", function()
  local device, exec, shift, x

  before_each(function()
    device = support.device()
    exec, shift = assert(gpumem.executor(device)), helpers.shifter(device)
    x = words(exec, { 1, 2 })
  end)

  after_each(function()
    assert.is_true(exec:close())
    assert.same({}, device:findings())
  end)

  local function add_eleven()
    local middle <close> = blank(exec, 2)
    local y = blank(exec, 2)
    assert(shift(exec, x, middle, 1) and shift(exec, middle, y, 10))
    return y, y:state()
  end

  it("is captured once and submitted with new inputs many times", function()
    local plan, y, inside = assert(exec:capture(add_eleven))
    assert.same({ "recorded", "captured" }, { inside, y:state() })
    assert.matches("^gpumem.plan: 2 operations", tostring(plan))
    for i = 1, 5 do
      assert(x:write { i, 2 * i })
      assert(plan:submit():synchronize())
      assert.same({ "ready", { i + 11, 2 * i + 11 } }, { y:state(), y:read() })
    end
  end)

  it("takes in writes and fills, frozen", function()
    local sum, data = blank(exec, 2), { 5, 6 }
    local plan = assert(exec:capture(function()
      assert(sum:fill(100) and shift(exec, sum, sum, 1) and x:write(data))
    end))
    data[1] = 0
    for _ = 1, 2 do
      assert(plan:submit())
      assert.same({ { 101, 101 }, { 5, 6 } }, { sum:read(), x:read() })
      assert(x:fill(0))
    end
  end)

  it("follows what was recorded before it, on any executor", function()
    local other <close> = assert(gpumem.executor(device))
    assert(shift(exec, x, x, 100))
    local plan, y = assert(exec:capture(add_eleven))
    assert.equal("recorded", x:state())
    assert(shift(other, x, x, 1000))
    assert(plan:submit())
    assert.same({ 1112, 1113 }, y:read())
  end)

  it("keeps its storage alive, and outlives its executor", function()
    local memory = exec.resource
    local plan, y = assert(exec:capture(add_eleven))
    assert(x:close() and exec:close() and plan:submit())
    assert.same({ 12, 13 }, y:read())
    assert(plan:close())
    assert.same({ "ready", 1 }, { y:state(), memory:stats().live_blocks })
  end)

  local made, older

  local function touch_new_and_old()
    made = words(exec, { 0, 0 })
    assert(shift(exec, x, older, 1) and shift(exec, x, x, 1))
  end

  for cause, abandon in pairs {
    ["its capture failed: boom"] = function()
      support.raises("boom", exec.capture, exec, function()
        touch_new_and_old()
        error("boom", 0)
      end)
    end,
    ["its capture failed: InvalidArgument"] = function()
      support.fails("InvalidArgument", exec:capture(function()
        touch_new_and_old()
        return exec:storage(-1)
      end))
    end,
    ["dropped before it was submitted"] = function()
      assert(exec:capture(touch_new_and_old)):close()
    end,
    ["its plan was dropped"] = function()
      assert(exec:capture(touch_new_and_old))
      collectgarbage()
    end,
  } do
    it("fails what it made and restores the rest, with: " .. cause, function()
      older = blank(exec, 2)
      abandon()
      fails("FailedPrecondition", cause, made:read())
      assert.same({ "failed", "uninitialized", "ready", { 1, 2 } },
        { made:state(), older:state(), x:state(), x:read() })
      assert.is_true(exec:synchronize())
    end)
  end

  it("allows no nesting, reading, flushing or yielding while it is captured", function()
    local earlier = assert(exec:capture(function() end))
    assert(exec:capture(function()
      fails("FailedPrecondition", "captures do not nest", exec:capture(function() end))
      fails("FailedPrecondition", "nothing is read", x:read())
      fails("FailedPrecondition", "nothing is flushed", exec:flush())
      fails("FailedPrecondition", "nothing is flushed", exec:synchronize())
      fails("FailedPrecondition", "nothing is flushed", exec:fault "trap")
      fails("FailedPrecondition", "nothing is submitted", earlier:submit())
      fails("FailedPrecondition", "nothing is reused", x:reuse())
    end))
    support.raises("yield", coroutine.wrap(exec.capture), exec, coroutine.yield)
    assert(earlier:submit())
  end)

  it("is refused whole if an input has lost its contents, and can be submitted later", function()
    local plan, y = assert(exec:capture(add_eleven))
    assert(x:reuse())
    fails("FailedPrecondition", "storage that the plan uses is uninitialized", plan:submit())
    assert.equal("captured", y:state())
    assert(x:fill(0) and plan:submit())
    assert.same({ 11, 11 }, y:read())
  end)
end)
