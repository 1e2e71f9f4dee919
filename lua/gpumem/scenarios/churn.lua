-- Allocates, fills, copies, checks and frees blocks of random sizes on random streams.
--
-- A failure is shrunk to the fewest operations that repeat it, and shown as a Lua script.

local new_player = require "gpumem.scenarios.support.operations"
local params = require "gpumem.scenarios.support.params"
local reproduce = require "gpumem.scenarios.support.reproduce"
local workbench = require "gpumem.scenarios.support.workbench"

local BATCH = 500 -- operations between looks at the findings
local REMEMBERED = 8192 -- operations kept for shrinking, so that any length takes the same memory

-- What happens to a slot that has a block, out of 400 times. Waits are rare: they hide races.
local CHOICES = {}
for _, choice in ipairs {
  { "free", 130 }, { "fill", 150 }, { "copy", 80 }, { "check", 26 }, { "count", 6 },
  { "delay", 4 }, { "replace_stream", 2 }, { "reap", 1 }, { "trim", 1 },
} do
  for _ = 1, choice[2] do
    table.insert(CHOICES, choice[1])
  end
end

---@param run gpumem.Run
---@param player gpumem.churn.Player
---@param largest integer
---@return gpumem.churn.Operation
local function choose(run, player, largest)
  local slot = math.random(run.params.slots)
  local is_empty = not player.blocks[slot]
  -- Some large blocks make the limit bite, so that pages have to move.
  local size = math.random(8) == 1 and math.random or workbench.random_size
  return {
    name = is_empty and "allocate" or CHOICES[math.random(#CHOICES)],
    bytes = is_empty and size(largest) or nil,
    slot = slot,
    other = math.random(run.params.slots),
    stream = math.random(run.params.streams),
    byte = math.random(255),
  }
end

---@param run gpumem.Run
local function churn(run)
  local bench <close> = workbench.open(run)
  local player, largest = new_player(bench), params.size(run.params, "largest")
  local info, earlier_findings = assert(run.device:info()), #run.device:findings()
  local history, count = {}, 0

  local function play(operation)
    count = count + 1
    history[count], history[count - REMEMBERED] = operation, nil
    player:play(operation)
  end

  local function shrinking_failure(work)
    local played, failure = pcall(work)
    local finding = run.device:findings()[earlier_findings + 1]
    if finding or not played then
      local latest = table.move(history, math.max(count - REMEMBERED, 0) + 1, count, 1, {})
      run:log(("failed by operation %d; shrinking"):format(count))
      error(reproduce(run, info, latest, finding and finding.message or tostring(failure)), 0)
    end
  end

  run:phase("churn")
  while count < run.params.operations do
    shrinking_failure(function()
      for _ = 1, math.min(BATCH, run.params.operations - count) do
        play(choose(run, player, largest))
      end
    end)
    if count % (20 * BATCH) == 0 then
      collectgarbage()
    end
  end

  run:phase("drain")
  shrinking_failure(function()
    for slot = 1, run.params.slots do
      play { name = "check", slot = slot }
      play { name = "free", slot = slot }
    end
  end)
  bench:check_empty()
  local stats = bench.memory:stats()
  run:log(("%d allocations and %d refusals; at the peak %s live and %s reserved"):format(
    stats.allocations, player.refusals, workbench.format_size(stats.peak_live_bytes),
    workbench.format_size(stats.peak_reserved_bytes)))
end

return {
  run = churn,
  params = {
    resource = "pool",
    limit = "16MiB",
    streams = 4,
    operations = 3000,
    slots = 32,
    largest = "4MiB",
  },
}
