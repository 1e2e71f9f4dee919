--- How much memory each trace needs, with our pool and with RMM's. Nothing here is timed.
local common = require "bench.rows.common"
local fit = require "gpumem.cli.replay.fit"
local gpumem = require "gpumem"
local side = require "bench.harness.side"
local trace = require "gpumem.trace"

---@return gpumem.ReplayResult
local function replay(loaded, card_bytes)
  local device <close> = assert(gpumem.simulator { memory = card_bytes })
  local pool <close> = assert(gpumem.resource.pool(device))
  return (assert(trace.replay(loaded, pool)))
end

local function measure_ours(path, result)
  local loaded <close> = assert(trace.load(path))
  local roomy = replay(loaded, nil)
  result.peak_live_bytes = roomy.peak_live_bytes
  result.reserved_bytes = roomy.completed and roomy.peak_reserved_bytes or nil
  result.recorded_bytes = roomy.recorded_peak_reserved_bytes
  result.smallest_bytes = assert(fit.search(roomy.peak_live_bytes, function(bytes)
    return replay(loaded, bytes).completed
  end))
end

local function measure(case, result, options)
  measure_ours(case.path, result)
  local function rmm_in(arena_bytes)
    local work = { "trace", case.path, arena_bytes }
    return side.once(common.rmm("rmm-memory", work, options), options)
  end
  local growing, why = rmm_in(0)
  result.peer_name, result.missing = case.peer.name, why
  if growing then
    result.rmm_reserved_bytes = growing.completed and growing.reserved_bytes or nil
    result.rmm_smallest_bytes = fit.search(result.peak_live_bytes, function(bytes)
      return assert(rmm_in(bytes)).completed
    end)
  end
end

local function cases(options)
  local list = {}
  for i, path in ipairs(options.traces) do
    list[i] = {
      table = "memory",
      work = common.trace_name(path),
      path = path,
      peer = common.rmm("rmm-memory", {}, options),
      measure = measure,
    }
  end
  return list
end

return {
  { name = "memory", about = "the memory that each trace needs, beside RMM's", cases = cases },
}
