local gpumem = require "gpumem"
local report = require "gpumem.report"
local trace = require "gpumem.trace"

return function(try, device, folder)
  local job <close> = try(trace.load, "spec/fixtures/traces/snapshot_protocol_4.pickle")
  local sink <close> = try(gpumem.sink.memory)
  local pool <close> = try(gpumem.resource.pool, device)
  local result = try(trace.replay, job, pool)
  assert(result.peak_live_bytes > 0)
  try(report.write, folder .. "/replay.html", result)
  local memory <close> = try(gpumem.resource.logging, pool, sink)
  try(memory.allocate, memory, 100):free()
  try(report.write, folder .. "/sink.html", sink)
end
