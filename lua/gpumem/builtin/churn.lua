-- Allocates, fills, copies, checks and frees blocks of random sizes on random streams.
--
-- A failure is shrunk to the fewest operations that repeat it, and shown as a Lua script.

local new_chooser = require "gpumem.builtin.support.chooser"
local new_player = require "gpumem.builtin.support.operations"
local reproduce = require "gpumem.builtin.support.reproduce"
local workbench = require "gpumem.builtin.support.workbench"

local BATCH = 500 -- operations between looks at the findings
local REMEMBERED = 16384 -- operations kept for shrinking, so that any length takes the same memory

---@param run gpumem.Run
local function churn(run)
  local bench <close> = workbench.open(run)
  local player = new_player(bench)
  local choose = new_chooser(run, player.blocks)
  local info, earlier_findings = assert(run.device:info()), #run.device:findings()
  local history, count = {}, 0

  local function play(operation)
    count = count + 1
    history[count % REMEMBERED] = operation
    player:play(operation)
  end

  local function shrinking_failure(work)
    local played, failure = reproduce.try(work)
    local finding = run.device:findings()[earlier_findings + 1]
    if finding or not played then
      local latest = {}
      for i = math.max(count - REMEMBERED, 0) + 1, count do
        latest[#latest + 1] = history[i % REMEMBERED]
      end
      run:log(("failed by operation %d; shrinking"):format(count))
      failure = finding and finding.message or tostring(failure)
      error(reproduce.report(run, info, latest, failure), 0)
    end
  end

  run:phase("churn")
  for done = 0, run.params.operations - 1, BATCH do
    shrinking_failure(function()
      for _ = 1, math.min(BATCH, run.params.operations - done) do
        play(choose())
      end
      play { name = "look" }
    end)
    if done % (20 * BATCH) == 0 then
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
  if stats.allocations == 0 and player.refusals > 0 and run.params.resource:find("%.lua$") then
    run:refuse("the allocator refused every request, so nothing was tested; raise 'limit'")
  end
  run:log(("%d allocations and %d refusals; at the peak %s live and %s reserved"):format(
    stats.allocations, player.refusals, workbench.format_size(stats.peak_live_bytes),
    workbench.format_size(stats.peak_reserved_bytes)))
end

return {
  run = churn,
  params = {
    resource = "pool",
    limit = "16MiB",
    streams = 6,
    operations = 10000,
    slots = 32,
    largest = "4MiB",
  },
}
