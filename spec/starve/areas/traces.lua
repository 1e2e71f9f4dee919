local gpumem = require "gpumem"
local pickle = require "spec.support.trace_pickle"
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

-- A private pool that loses a page, recorded without free_completed.
local GRAPH = pickle.snapshot({
  pickle.event("segment_map", 4096, 8192), pickle.event("alloc", 4096, 100),
  pickle.event("free_requested", 4096, 100),
  pickle.event("segment_unmap", 8192, 4096, { pool_id = { 0, 1 } }),
}, { pickle.segment(4096, 4096, {}, { segment_pool_id = { 0, 1 } }) })

local function prepare(folder)
  local file <close> = assert(io.open(folder .. "/graph.pickle", "wb"))
  assert(file:write(GRAPH))
end

local function run(try, device, folder)
  local graph <close> = try(trace.load, folder .. "/graph.pickle")
  local pool <close> = try(gpumem.resource.pool, device)
  assert(try(trace.replay, graph, pool).private_bytes == 8192)
  assert(try(graph.holders, graph, "stack")[1].bytes == 100)
  local listed <close> = try(trace.new, { { action = "allocate", id = 1, bytes = 5, tag = "a" } })
  assert(try(listed.holders, listed)[1].tag == "a")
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

return { prepare = prepare, run = run }
