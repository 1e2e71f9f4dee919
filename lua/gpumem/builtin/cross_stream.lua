-- Hands blocks from stream to stream, and frees them while their readers are still queued.
--
-- Each round's block is written, read by every other stream, overwritten and freed, with no wait on
-- the host. The next round takes its memory on another stream. If any wait is missing, a reader
-- sees a later round's bytes; `delay` makes that likely on hardware.

local params = require "gpumem.builtin.support.params"
local workbench = require "gpumem.builtin.support.workbench"

local ROUNDS_BETWEEN_CHECKS = 8

---@param bench gpumem.Workbench
---@param bytes integer
---@param delay number
---@param copies gpumem.Block[] Gets what each reader saw.
local function hand_around(bench, bytes, delay, copies)
  local first = #copies + 1
  for _, reader in ipairs(bench.streams) do
    table.insert(copies, (assert(bench:allocate(bytes, reader, "copy"))))
  end
  -- Left unwritten, so that its first use may be on another stream.
  local shared = bench:try_allocate(bytes, bench:any_stream(), "shared")
    or assert(bench:allocate(bytes, bench:any_stream(), "shared"))
  bench:fill(shared, bench:any_stream())
  for i, reader in ipairs(bench.streams) do
    bench:copy(copies[first + i - 1], shared, reader, math.random() * delay)
  end
  if math.random(2) == 1 then
    bench:fill(shared, bench:any_stream())
  end
  bench:free(shared)
end

---@param run gpumem.Run
local function cross_stream(run)
  local bench <close> = workbench.open(run)
  local largest = params.size(run, "largest")

  run:phase("hand around")
  local copies = {}
  for round = 1, run.params.rounds do
    hand_around(bench, math.random(largest), run.params.delay, copies)
    local is_crowded = (#copies + #bench.streams + 1) * largest > bench.limit // 2
    if is_crowded or round % ROUNDS_BETWEEN_CHECKS == 0 or round == run.params.rounds then
      for _, copy in ipairs(copies) do
        bench:check(copy)
        bench:free(copy)
      end
      copies = {}
    end
  end

  run:phase("drain")
  bench:check_empty()
end

return {
  run = cross_stream,
  params = {
    resource = "pool",
    limit = "64MiB",
    streams = 4,
    rounds = 32,
    largest = "64KiB",
    delay = 0.5,
  },
}
