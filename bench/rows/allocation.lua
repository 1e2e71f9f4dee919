--- The time of allocating, logging, and reading a trace.
local common = require "bench.rows.common"
local compare = require "bench.harness.compare"
local side = require "bench.harness.side"

local allocator = common.allocator

local function on_each_trace(options, title, subject, detail, complete)
  local cases = {}
  for i, path in ipairs(options.traces) do
    local function detail_for(times)
      return subject == "csv" and ("%s/log%d.csv"):format(options.scratch, times) or detail
    end
    cases[i] = common.changed(complete { "trace", path, 1 }, {
      work = title .. common.trace_name(path),
      unit = "operation",
      ours = allocator(subject, detail_for(1), { "trace", path, 1 }),
      larger = allocator(subject, detail_for(10), { "trace", path, 10 }),
      grown = "operations",
    })
  end
  return cases
end

local function pool(options)
  return on_each_trace(options, "Pool in C, ", "pool", "software", function(work)
    return { peer = common.rmm("rmm", work, options), faster = 2 }
  end)
end

local function live_blocks(options)
  local live = options.smoke and 100 or 10000
  local function churn(blocks, steps)
    return allocator("pool", "software", { "churn", blocks, steps })
  end
  local work = options.smoke and "Pool in C, 100 live blocks" or "Pool in C, 10,000 live blocks"
  local ours = churn(live, 5 * live)
  return {
    {
      work = work,
      unit = "operation",
      ours = ours,
      peer = common.rmm("rmm", { "churn", live, 5 * live }, options),
      faster = 60,
      rounds = 9,
    },
    -- Longer than RMM has time for, so that the cheap first filling weighs little on either side.
    {
      work = work,
      ours = churn(live, 29 * live),
      larger = churn(live, 299 * live),
      grown = "operations",
      rounds = 9,
    },
    { work = work, ours = ours, larger = churn(10 * live, 50 * live), grown = "blocks too" },
  }
end

local function from_lua(options)
  local cases, live = {}, options.smoke and 100 or 10000
  for i, collector in ipairs { "generational", "incremental" } do
    cases[i] = common.lua_case {
      work = ("From Lua, %s live blocks, %s collector"):format(options.smoke and "100" or "10,000",
        collector),
      unit = "pair",
      lua = "allocation.pool",
      with = { pairs = options.smoke and 1000 or 100000, live = live, collector = collector },
      grown = "pairs",
      peer = { name = "An empty userdata", lua = "allocation.empty" },
      within = 2,
    }
  end
  return cases
end

local function logging(title, sink, within)
  return function(options)
    return on_each_trace(options, title, sink, "software", function(work)
      local peer = allocator("pool", "software", work, "The bare pool")
      return { peer = peer, overhead = true, within = within }
    end)
  end
end

local function is_pickle(path)
  local file <close> = assert(io.open(path, "rb"))
  return file:read(1) == "\x80"
end

--- The larger snapshot is written by Python, so without it there is no such row.
local function measure_snapshot(case, result, options)
  local path = options.scratch .. "/tenfold.pickle"
  local paths = { source = case.with.path, target = path }
  if side.once({ python = "snapshots.write_tenfold", with = paths }, options) then
    case.larger, case.grown = { lua = case.lua, with = { path = path } }, "events"
  end
  compare.run(case, result, options)
end

local function snapshot(options)
  local fixture = options.root .. "/spec/fixtures/traces/snapshot_protocol_4.pickle"
  local cases = {}
  for _, path in ipairs(options.smoke and { fixture } or options.traces) do
    cases[#cases + 1] = is_pickle(path) and common.lua_case {
      work = "Load the snapshot " .. common.trace_name(path),
      lua = "allocation.load_trace",
      with = { path = path },
      peer = common.python("`pickle.load`", "snapshots.load"),
      faster = 1,
      measure = measure_snapshot,
      rounds = 9,
    } or nil
  end
  local function skip(_, result)
    result.skipped = "no PyTorch snapshot is among the traces"
  end
  return cases[1] and cases or { { work = "Loading a snapshot", measure = skip } }
end

return {
  { name = "pool", about = "the pool in C on each trace, beside RMM's", cases = pool },
  { name = "pool-live", about = "the same with 10,000 live blocks", cases = live_blocks },
  { name = "lua", about = "allocating from Lua, beside an empty userdata", cases = from_lua },
  {
    name = "log-null",
    about = "logging to the null sink, beside the bare pool",
    cases = logging("Logging to null, ", "null", 4),
  },
  {
    name = "log-csv",
    about = "logging to a CSV file, beside the bare pool",
    cases = logging("Logging to CSV, ", "csv"),
  },
  { name = "snapshot", about = "loading a PyTorch snapshot, beside pickle.load", cases = snapshot },
}
