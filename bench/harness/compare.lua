--- Times the sides of a case in turns, so that whatever else the machine does falls on all alike.
local side = require "bench.harness.side"
local support = require "bench_support"

---@class bench.Case
---@field work string
---@field unit? string what a side counts in `units`; the time is then shown for one
---@field ours bench.SideSpec
---@field peer? bench.SideSpec
---@field faster? number the target: the peer's time over ours is at least this
---@field within? number the target: our time over the peer's is at most this
---@field overhead? boolean give our time over the peer's, even without `within`
---@field agree? { error: number, zeros: number? } how far the two results may differ
---@field larger? bench.SideSpec ours, with ten times the work
---@field grown? string what there is ten times as much of
---@field rounds? integer

--- A median between its quartiles.
---@alias bench.Spread { low: number, median: number, high: number }

local M = {}

local ROUNDS = 15

--- Ten times the work may take this many times as long: a tenth more is noise.
M.GROWTH_ALLOWED = 11

---@param values number[]
---@return bench.Spread
local function spread(values)
  local sorted = table.move(values, 1, #values, 1, {})
  table.sort(sorted)
  local quarter = #sorted // 4
  return {
    low = sorted[1 + quarter],
    median = sorted[(#sorted + 1) // 2],
    high = sorted[#sorted - quarter],
  }
end

local function ratios(above, below)
  local each = {}
  for round in ipairs(above) do
    each[round] = above[round] / math.max(below[round], 1e-12)
  end
  return spread(each)
end

--- The order is reversed in every other round.
local function take_turns(sides, rounds)
  local samples = {}
  for _, each in ipairs(sides) do
    samples[each] = {}
  end
  for round = 1, rounds do
    for turn = 1, #sides do
      local each = sides[round % 2 == 1 and turn or #sides + 1 - turn]
      samples[each].last = each:ask "time"
      samples[each][round] = samples[each].last.seconds
    end
  end
  return samples
end

local function summary(process, samples)
  return {
    seconds = spread(samples),
    units = samples.last.units,
    peak_bytes = samples.last.peak_bytes or process:peak_bytes(),
    version = process.hello.version ~= "" and process.hello.version or nil,
  }
end

local function result_of(process, path)
  process:ask("save " .. path)
  local file <close> = assert(io.open(path, "rb"))
  os.remove(path)
  return file:read "a"
end

local function check_agreement(case, ours, peer, options)
  local path = options.scratch .. "/result"
  local apart, zeros = support.difference(result_of(ours, path), result_of(peer, path))
  local agrees = apart <= case.agree.error and zeros <= (case.agree.zeros or 1)
  if not agrees then
    error(("the results disagree: by %.3g of their norm, and in %.3g of their zeros"):format(
      apart, zeros), 0)
  end
  return { error = apart, zeros = zeros }
end

local function judge(result, case, ours, peer)
  if case.within or case.overhead then
    result.ratio = ratios(ours, peer)
    result.met = case.within and result.ratio.median <= case.within
  else
    result.ratio = ratios(peer, ours)
    result.met = case.faster and result.ratio.median >= case.faster
  end
end

local function judge_growth(result, ours, larger)
  local before, after = result.ours.peak_bytes, result.larger.peak_bytes
  local growth = { time = ratios(larger, ours), memory = before and after and after / before }
  growth.met = growth.time.median <= M.GROWTH_ALLOWED and (growth.memory or 0) <= 10
  result.growth = growth
end

local function start_if_given(spec, options)
  if spec then
    return side.start(spec, options)
  end
end

--- Fills in the result, and raises if a side fails or the two disagree.
---@param case bench.Case
---@param result table
---@param options bench.Options
function M.run(case, result, options)
  result.unit, result.grown = case.unit, case.grown
  result.faster, result.within, result.overhead = case.faster, case.within, case.overhead
  result.peer_name = case.peer and case.peer.name
  local ours <close>, why = side.start(case.ours, options)
  if not ours then
    result.skipped = why
    return
  end
  local peer <close>, missing = start_if_given(case.peer, options)
  local larger <close> = start_if_given(case.larger, options)
  local sides = { ours }
  sides[#sides + 1] = peer
  sides[#sides + 1] = larger
  local samples = take_turns(sides, options.smoke and 1 or case.rounds or ROUNDS)

  result.ours, result.missing = summary(ours, samples[ours]), missing
  if peer then
    result.peer = summary(peer, samples[peer])
    result.agreement = case.agree and check_agreement(case, ours, peer, options)
    judge(result, case, samples[ours], samples[peer])
  end
  if larger then
    result.larger = summary(larger, samples[larger])
    judge_growth(result, samples[ours], samples[larger])
  end
end

return M
