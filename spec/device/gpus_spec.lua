-- Work that crosses two GPUs, on any machine that has them.

local gpumem = require "gpumem"
local support = require "spec.support"

local R = gpumem.resource

-- A stream and a written block on each of two cards.
local function two_cards(seed, make)
  local first = support.device(seed)
  if first:info().backend == "sim" then
    first = assert(gpumem.simulator { gpus = 2, seed = seed })
  end
  local cards = {}
  for ordinal = 0, 1 do
    local device, message = first:gpu(ordinal)
    if not device then
      support.skip(pending, "machine", "this needs two GPUs: " .. message)
    end
    local stream = assert(device:stream())
    local block = assert(assert(make(device)):allocate(4, stream))
    assert(block:write(tostring(ordinal):rep(4)))
    cards[ordinal + 1] = { device = device, stream = stream, block = block }
  end
  return cards[1], cards[2]
end

describe("two GPUs", function()
  it("copy and wait across cards, from either side and any resource", function()
    for seed, make in ipairs { R.pool, R.async, R.direct, R.pool } do
      local a, b = two_cards(seed, make)
      assert(a.stream:write(a.block, "ab"))
      assert(b.stream:wait(a.stream:record()))
      assert(b.stream:copy_2d(b.block, a.block, { width = 1, height = 2, to_pitch = 2 }))
      assert(a.stream:wait(b.stream:record()))
      assert(a.stream:copy(a.block, b.block))
      assert.same({ "a1b1", {} }, { a.block:read(), a.device:findings() })
    end
  end)

  it("order uses and frees across cards", function()
    for seed = 1, 8 do
      local a, b = two_cards(seed, R.pool)
      assert(b.stream:use({ read = { a.block } }, function()
        return b.stream:copy(b.block, a.block)
      end))
      assert(a.block:free())
      assert.same({ "0000", {} }, { b.block:read(), a.device:findings() })
    end
  end)

  it("share pinned and managed memory", function()
    local a, b = two_cards(0, R.pool)
    for _, kind in ipairs { "pinned", "managed" } do
      local shared <close> = assert(R.pool(a.device, { memory = kind }):allocate(4))
      assert(b.stream:fill(shared, 65))
      assert(b.stream:synchronize())
      assert.same({ "AAAA", {} }, { shared:read(), a.device:findings() })
    end
  end)
end)
