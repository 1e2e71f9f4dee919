-- Allocates through logging(budget(pool)) on the default device, and shows the log.

local gpumem = require "gpumem"
local R = gpumem.resource

local device = assert(gpumem.device())
local sink = assert(gpumem.sink.memory())
local pool = assert(R.pool(device))
local memory = assert(R.logging(assert(R.budget(pool, "256MiB")), sink))
print(device)

local weights <close> = assert(memory:allocate("4MiB", nil, "weights"))
assert(weights:write("hello, device"))
print(weights, weights:read(13))

do
  local stream <close> = assert(device:stream())
  local scratch <close> = assert(memory:allocate("100 MB", stream, "scratch"))
  assert(stream:fill(scratch, 0))
end
print(memory:allocate("1GiB", nil, "too much"))

print(memory)
for _, record in ipairs(assert(sink:snapshot())) do
  print(("  %-10s %10d bytes  stream %d  %-8s  %s"):format(
    record.action, record.bytes, record.stream_id, record.tag, record.result))
end
