local trace = require "gpumem.trace"

local BLOCKS = {}
for _, name in ipairs { "intervals.csv", "log_first_format.csv", "log_first_format.jsonl",
  "rmm.csv", "snapshot_protocol_4.pickle" } do
  local path, count = "spec/fixtures/traces/" .. name, 0
  for _ in assert(trace.load(path)):events() do
    count = count + 1
  end
  BLOCKS[#BLOCKS + 1] = { path, count }
end

return function(try)
  for _, case in ipairs(BLOCKS) do
    local job <close> = try(trace.load, case[1])
    assert(case[2] == try(function()
      local count = 0
      for _ in job:events() do
        count = count + 1
      end
      return count
    end))
  end
end
