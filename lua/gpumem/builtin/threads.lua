-- Has several threads allocate, fill, check and free on one resource, each on streams of its own.
--
-- The resource's counters and its log must then add up to what the threads did.

local gpumem = require "gpumem"
local params = require "gpumem.builtin.support.params"
local together = require "gpumem.builtin.support.together"
local workbench = require "gpumem.builtin.support.workbench"

---Runs on each thread, and gives how many blocks it got.
---@param index integer
---@param job table
---@return integer
local function work(index, job)
  local own_workbench = require "gpumem.builtin.support.workbench"
  local bench <close> = own_workbench.on(job.device, job.memory, 2)
  math.randomseed(job.seed, index)
  local blocks, allocations = {}, 0
  local function empty(slot)
    if blocks[slot] then
      -- Half are freed with their fill still queued, for another thread to take.
      if math.random(2) == 1 then
        bench:check(blocks[slot])
      end
      bench:free(blocks[slot])
    end
  end
  for _ = 1, job.steps do
    local slot, bytes = math.random(8), own_workbench.random_size(job.largest)
    empty(slot)
    blocks[slot] = bench:allocate(bytes, bench:any_stream(), "thread " .. index)
    allocations = allocations + (blocks[slot] and 1 or 0)
    if math.random(100) == 1 then
      assert(job.memory:trim())
    end
  end
  for slot = 1, 8 do
    empty(slot)
  end
  return allocations
end

---In the log's order, an address must be freed before it is handed out again.
---@param records gpumem.Record[]
local function check_log(records)
  local live = {}
  for _, record in ipairs(records) do
    if record.action == "deallocate" then
      live[record.ptr] = nil
    elseif record.ptr then
      assert(not live[record.ptr], ("the log has 0x%x live twice"):format(record.ptr))
      live[record.ptr] = true
    end
  end
  assert(next(live) == nil, "the log lacks a free")
end

---@param run gpumem.Run
local function threads(run)
  local bench <close> = workbench.open(run)
  if gpumem._internal.allocator_of(bench.memory) then
    run:refuse("parameter 'resource' names one that is written in Lua, which threads cannot share")
  end
  local largest = params.size(run, "largest")
  local sink <close> = assert(gpumem.sink.ring(20000))
  local memory <close> = assert(gpumem.resource.logging(bench.memory, sink))

  run:phase("contend")
  local allocations = 0
  for _, count in ipairs(together(run.params.threads, work, {
    device = run.device, memory = memory, seed = run.seed, steps = run.params.steps,
    largest = largest,
  })) do
    allocations = allocations + count
  end

  run:phase("add up")
  local counted = bench.memory:stats().allocations
  assert(counted == allocations,
    ("wrong counter: allocations is %d, but the threads got %d"):format(counted, allocations))
  check_log(assert(sink:snapshot()))
  bench:check_empty()
  run:log(("%d allocations on %d threads"):format(allocations, run.params.threads))
end

return {
  run = threads,
  params = { resource = "pool", limit = "32MiB", threads = 4, steps = 1500, largest = "1MiB" },
}
