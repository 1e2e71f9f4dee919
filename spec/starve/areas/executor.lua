local gpumem = require "gpumem"

local function silu(x)
  return x / (1 + math.exp(-x))
end

local function check(storage, expected)
  local values = assert(storage:read())
  assert(math.abs(values[#values] - expected) < 1e-5, "wrong contents")
end

-- A refused flush fails its outputs for good, so the steps that are tried again are long ones.
local function new_cpu()
  return gpumem._internal.test_device "cpu"
end

return { device = new_cpu, run = function(try, device)
  local one <close> = try(gpumem.executor, device)
  local two <close> = try(gpumem.executor, device, { resource = one.resource })
  try(function()
    local x <close> = assert(one:upload({ 0, 1 }, { tag = "x" }))
    check(assert(two:silu(assert(one:silu(x)))), silu(silu(1)))
    assert(x:reuse { 3, 4 })
    check(assert(x:view { shape = 1 }), 3)
    local row <close> = assert(x:view { shape = { 1, 2 } })
    check(assert(one:flash_attention(row, row, row, { causal = true })), 4)
    local query <close> = assert(one:upload({ 0, 0 }, { shape = { 1, 2, 1 } }))
    local cache <close> = assert(x:view { shape = { 2, 1, 1 } })
    check(assert(one:flash_attention(query, cache, cache, { positions_first = true })), 3.5)
  end)

  local input <close> = try(one.upload, one, { 0, 0 })
  local plan <close>, output = try(one.capture, one, function() return one:silu(input) end)
  for x = 1, 2 do
    try(function()
      assert(input:fill(-x))
      assert(input:write { 0, x })
      assert(plan:submit())
      check(output, silu(x))
    end)
  end

  local block <close> = try(one.resource.allocate, one.resource, 4)
  try(block.write, block, string.pack("f", 5))
  try(function()
    local result <close> = assert(one:silu(assert(one:adopt(block))))
    local under <close> = assert(result:block())
    assert(math.abs(string.unpack("f", assert(under:read())) - silu(5)) < 1e-5)
  end)
  try(one.synchronize, one)
end }
