--- How many driver calls the pool makes for each trace, with room and without. Nothing is timed.
local common = require "bench.rows.common"
local gpumem = require "gpumem"
local trace = require "gpumem.trace"

local LONG_SNAPSHOTS = "/../shared/gpu/allocators/snapshots/%s.pickle.xz"
local STEP = 2 << 20

local function total_calls(device)
  local total = 0
  for name, count in pairs(device:calls()) do
    total = total + (name:find "^cuCtx.*Current" and 0 or count)
  end
  return total
end

local function page_on(device)
  local pool <close> = assert(gpumem.resource.pool(device))
  local _ <close> = assert(pool:allocate(1))
  return pool:stats().reserved_bytes
end

--- Replays the trace three times through one pool, on a card that has `room` bytes free.
local function count_calls(loaded, room)
  local device <close> = assert(gpumem.simulator())
  local rest = math.max(device:info().free_bytes - math.ceil(room / STEP) * STEP, 0)
  local _ <close> = rest > 0 and assert(gpumem.resource.direct(device):allocate(rest))
  local page_bytes = page_on(device)
  local pool <close> = assert(gpumem.resource.pool(device))
  local calls = {}
  for pass = 1, 3 do
    local before = total_calls(device)
    if not assert(trace.replay(loaded, pool)).completed then
      return { completed = false }
    end
    calls[pass] = total_calls(device) - before
  end
  return { completed = true, first = calls[1], third = calls[3], page_bytes = page_bytes }
end

local function measure(case, result)
  local file <close> = io.open(case.path)
  if not file then
    result.skipped = "its snapshot is not in ../shared"
    return
  end
  local loaded <close> = assert(trace.load(case.path))
  local pool <close> = assert(gpumem.resource.pool(assert(gpumem.simulator())))
  local peak = assert(assert(trace.replay(loaded, pool)).peak_live_bytes, "the trace has no peak")
  result.cards = {}
  for i, room in ipairs { 80 << 30, 1.05 * peak, 1.02 * peak } do
    result.cards[i] = count_calls(loaded, room)
  end
end

local function cases(options)
  local list = {}
  local function add(path)
    list[#list + 1] =
      { table = "calls", work = common.trace_name(path), path = path, measure = measure }
  end
  for _, path in ipairs(options.traces) do
    add(path)
  end
  if options.has_default_traces and not options.smoke then
    add(options.root .. LONG_SNAPSHOTS:format "train")
    add(options.root .. LONG_SNAPSHOTS:format "serve")
  end
  return list
end

return {
  { name = "calls", about = "the pool's driver calls, on roomy and tight cards", cases = cases },
}
