-- A producer stream hands blocks to a consumer stream, which checks what arrives.
--   gpumem run examples/scenarios/handoff.lua --set rounds=500

local gpumem = require "gpumem"

---@param run gpumem.Run
local function handoff(run)
  local memory <close> = run:watch(assert(gpumem.resource.pool(run.device)))
  local producer <close> = assert(run.device:stream())
  local consumer <close> = assert(run.device:stream())

  run:phase("hand off")
  for round = 1, run.params.rounds do
    local bytes, byte = math.random(run.params.largest), round % 256
    local sent <close> = assert(memory:allocate(bytes, producer, "sent"))
    local received <close> = assert(memory:allocate(bytes, consumer, "received"))
    assert(producer:use({ write = { sent } }, function()
      return producer:fill(sent, byte)
    end))
    assert(consumer:use({ read = { sent } }, function()
      return consumer:copy(received, sent)
    end))
    assert(received:read() == string.char(byte):rep(bytes), "the consumer saw other bytes")
  end
  run:log("peak reserved bytes:", memory:stats().peak_reserved_bytes)
end

return { run = handoff, params = { rounds = 100, largest = 65536 } }
