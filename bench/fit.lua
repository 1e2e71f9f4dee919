-- fit.lua TRACE...: how much memory the pool needs for each trace, over its peak live bytes.

local replay = require "gpumem.cli.replay"

print(("%-24s %16s %14s %18s %18s"):format("trace", "peak live bytes", "smallest card",
  "reserved, 80 GiB", "PyTorch reserved"))
local log_sum = 0
for _, path in ipairs(arg) do
  local result = assert(replay.run { trace = path, device = "sim", resource = "pool", fit = true })
  local peak, recorded = result.peak_live_bytes, result.recorded_peak_reserved_bytes
  print(("%-24s %16d %14.4f %18.4f %18s"):format(path:match("[^/]*$"), peak,
    result.smallest_memory_bytes / peak, result.peak_reserved_bytes / peak,
    recorded and ("%.4f"):format(recorded / peak) or "-"))
  log_sum = log_sum + math.log(result.smallest_memory_bytes / peak)
end
print(("%-24s %16s %14.4f"):format("geometric mean", "", math.exp(log_sum / #arg)))
