-- For ./run sweep: an executor that tries again after a failure must still get right answers.

local gpumem = require "gpumem"
local stack = require "gpumem.builtin.support.stack"

local function silu(x)
  return x / (1 + math.exp(-x))
end

-- One driver call fails in a run, and a faulty resource may refuse once more.
local function insist(step)
  for _ = 1, 4 do
    local finished, why = pcall(step)
    if finished then
      return why
    end
    assert(why:find("made to fail") or why:find("on purpose"), why)
  end
  error("it never recovered")
end

local function check(storage, expected)
  local actual = assert(storage:read())
  assert(math.abs(actual[#actual] - expected) < 1e-5, "wrong contents")
end

local function executor(run)
  local memory <close> = run:watch(stack.build(stack.layers(run, 8 << 20),
    run.device))
  local function open()
    return assert(gpumem.executor(run.device, { resource = memory }))
  end
  local first <close> = insist(open)
  local second <close> = insist(open)

  run:phase("operate")
  for x = 1, 2 do
    insist(function()
      local input <close> = assert(first:upload { 0, x })
      local output <close> = assert(first:silu(input))
      local again <close> = assert(second:silu(output))
      check(again, silu(silu(x)))
    end)
  end

  run:phase("rearrange")
  insist(function()
    local stream <close> = assert(run.device:stream())
    local own <close> = assert(gpumem.executor(run.device, { resource = memory, stream = stream }))
    local x <close> = assert(own:upload { { 1, 2 }, { 3, 4 } })
    local turned <close> = assert(first:permute(x, { 2, 1 }))
    local y <close> = assert(own:cast(turned, "i16"))
    local top <close> = assert(y:rows(1, 1))
    local bottom <close> = assert(y:rows(2, 2))
    assert(own:copy(top, bottom))
    local back <close> = assert(own:from_dlpack(assert(top:dlpack())))
    assert(assert(back:get(1, 2)) == 4 and assert(y:to_table())[2][1] == 2, "wrong contents")
  end)

  run:phase("replay a plan")
  local input <close> = insist(function() return assert(first:upload { 0, 0 }) end)
  local plan, output = table.unpack(insist(function()
    return { assert(first:capture(function() return assert(first:silu(input)) end)) }
  end))
  for x = 1, 3 do
    insist(function()
      assert(input:fill(-x))
      assert(input:write { 0, x })
      assert(plan:submit())
      check(output, silu(x))
    end)
  end
end

return { run = executor, params = { resource = "pool" } }
