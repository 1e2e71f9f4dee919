-- For ./run sweep: storage shared by two executors, a plan, a large write and an adopted block.

local gpumem = require "gpumem"

local function silu(x)
  return x / (1 + math.exp(-x))
end

local function check(storage, expected)
  assert(math.abs(assert(storage:read(1))[1] - expected) < 1e-5, "wrong contents")
end

return function(run)
  local memory <close> = run:watch(assert(gpumem.resource.pool(run.device)))
  local one <close> = assert(gpumem.executor(run.device, { resource = memory }))
  local two <close> = assert(gpumem.executor(run.device, { resource = memory }))

  run:phase("share")
  local x <close> = assert(one:upload { 1, 2 })
  local y <close> = assert(two:silu(x))
  assert(x:fill(0.25))
  local z <close> = assert(one:silu(y))
  check(z, silu(silu(1)))

  run:phase("plan")
  local plan <close>, output = assert(two:capture(function() return two:silu(x) end))
  for value = 1, 2 do
    assert(x:write { value, value })
    assert(plan:submit())
    check(output, silu(value))
  end

  run:phase("large writes")
  local large <close> = assert(one:upload(string.pack("f", 3):rep(1 << 20)))
  assert(large:write(string.pack("f", 4):rep(1 << 20)))
  check(large, 4)

  run:phase("blocks")
  local block <close> = assert(memory:allocate(4, nil, "adopted"))
  assert(block:write(string.pack("f", 5)))
  local adopted <close> = assert(one:adopt(block))
  local result <close> = assert(one:silu(adopted))
  local under <close> = assert(result:block())
  assert(math.abs(string.unpack("f", assert(under:read())) - silu(5)) < 1e-5, "wrong contents")
end
