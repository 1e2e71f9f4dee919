local gpumem = require "gpumem"

local sink = gpumem.sink

return function(try, device, folder)
  local calls = 0
  local kept, ring = try(sink.memory), try(sink.ring, 1)
  local csv <close> = try(sink.csv, folder .. "/log.csv")
  local _ <close> = try(sink.csv, folder .. "/log.csv")
  local jsonl <close> = try(sink.jsonl, folder .. "/log.jsonl")
  local callback <close> = try(sink.callback, function() calls = calls + 1 end)
  local memory = try(gpumem.resource.direct, device)
  for _, each in ipairs { kept, ring, csv, jsonl, callback, (try(sink.null)) } do
    memory = try(gpumem.resource.logging, memory, each)
  end
  try(memory.allocate, memory, 100, nil, "a \"tag\"\n\xff"):free()
  assert(not memory:try_allocate("1TiB"))
  try(memory.reap_pending, memory)
  local dropped = try(memory.dropped_records, memory)
  assert(#try(kept.snapshot, kept) + dropped >= 4 and calls + dropped >= 4)
  assert(#try(ring.snapshot, ring) == 1)
  for _, each in ipairs { kept, ring, csv, jsonl, callback } do
    assert(dropped > 0 or each:flush())
  end
  try(kept.clear, kept)
end
