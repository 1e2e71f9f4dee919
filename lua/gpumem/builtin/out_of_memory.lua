-- Runs a resource out of memory, checks that a refusal costs nothing, and recovers.
--
-- It fills `limit` and not the card, which may be shared. A limit above the card's size fills that.

local workbench = require "gpumem.builtin.support.workbench"

local size = workbench.format_size

---@param bench gpumem.Workbench
---@param bytes integer
local function check_refusal(bench, bytes)
  local before = bench.memory:stats()
  assert(not bench:try_allocate(bytes, bench:any_stream(), "too much"),
    ("%s was granted with %s live, under a limit of %s"):format(
      size(bytes), size(before.live_bytes), size(bench.limit)))
  local after = bench.memory:stats()
  before.failures = before.failures + 1
  for _, name in ipairs { "live_bytes", "live_blocks", "allocations", "failures" } do
    assert(after[name] == before[name],
      ("wrong counter: after a refusal %s is %d, not %d"):format(name, after[name], before[name]))
  end
end

---@param run gpumem.Run
local function out_of_memory(run)
  local bench <close> = workbench.open(run)
  local largest = math.max(bench.limit // run.params.pieces, 1)

  run:phase("fill")
  local blocks, live = {}, 0
  repeat
    local block, refusal = bench:allocate(math.random(largest), bench:any_stream(), "filler")
    blocks[#blocks + 1] = block
    live = live + (block and block.bytes or 0)
    assert(live <= bench.limit,
      ("%s is live under a limit of %s"):format(size(live), size(bench.limit)))
    if refusal then
      run:log(refusal)
      assert(live + largest >= bench.limit // 2, "refused while half empty: " .. refusal)
    end
  until refusal

  run:phase("be refused")
  check_refusal(bench, bench.limit - live + 1)
  check_refusal(bench, 2 * assert(run.device:info()).total_bytes)

  -- Nothing is reaped or waited for: the resource must find the freed memory by itself.
  run:phase("recover")
  for i, block in ipairs(blocks) do
    bench:free(block)
    blocks[i] = assert(bench:allocate(block.bytes, bench:any_stream(), "successor"))
  end

  run:phase("drain")
  for _, block in ipairs(blocks) do
    bench:check(block)
    bench:free(block)
  end
  local whole = assert(bench:allocate(math.max(live * 3 // 4, 1), bench:any_stream(), "whole"))
  bench:check(whole)
  bench:free(whole)
  bench:check_empty()
end

return {
  run = out_of_memory,
  params = { resource = "pool", limit = "32MiB", streams = 3, pieces = 16 },
}
