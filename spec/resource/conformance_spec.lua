-- What every resource does, whatever it is stacked on.

local gpumem = require "gpumem"
local support = require "spec.support"

local R, fails, raises = gpumem.resource, support.fails, support.raises
local KiB, MiB = 1 << 10, 1 << 20
local SEEDS = tonumber(os.getenv("GPUMEM_SPEC_SEEDS")) or support.sanitized and 2 or 10

local function logged(inner)
  return R.logging(inner, gpumem.sink.null())
end

local function without_virtual_memory(seed)
  return gpumem._internal.test_device { seed = seed }
end

local function passing_on(upstream)
  local _ <close> = upstream
  return R.custom(upstream, {
    allocate = upstream.allocate,
    free = function(_, piece) return piece:free() end,
  })
end

local torch = require "gpumem.allocators.torch"
local bump = dofile(support.root .. "/examples/allocators/bump.lua")
local buddy = dofile(support.root .. "/examples/allocators/buddy.lua")

local stacks = {
  { "custom(direct)", function(device) return passing_on(R.direct(device)) end },
  { "custom(async)", function(device) return passing_on(R.async(device)) end },
  {
    "guard(custom(custom(guard(budget(pinned pool)))))",
    function(device)
      local below = R.guard(R.budget(R.pool(device, { memory = "pinned" }), "64MiB"))
      return R.guard(passing_on(passing_on(below)))
    end,
  },
  { "custom bump", bump },
  { "custom buddy", buddy },
  { "custom torch", torch },
  {
    "logging(budget(custom torch, expandable))",
    function(device)
      return logged(R.budget(torch(device, { expandable_segments = true }), "1GB"))
    end,
  },
  { "direct", R.direct },
  { "async", R.async },
  { "pool", R.pool },
  { "pool with a limit", function(device) return R.pool(device, { limit = "64MiB" }) end },
  { "pool of segments", R.pool, device = without_virtual_memory },
  { "pool on cpu", R.pool, device = function() return gpumem.device("cpu") end },
  { "pinned pool", function(device) return R.pool(device, { memory = "pinned" }) end },
  { "managed direct", function(device) return R.direct(device, { memory = "managed" }) end },
  {
    "guard(budget(pinned direct))",
    function(device) return R.guard(R.budget(R.direct(device, { memory = "pinned" }), "1GB")) end,
  },
  {
    "logging(budget(managed pool))",
    function(device) return logged(R.budget(R.pool(device, { memory = "managed" }), "64MiB")) end,
  },
  { "budget(pool)", function(device) return R.budget(R.pool(device), "64MiB") end },
  { "budget(async)", function(device) return R.budget(R.async(device), "64MiB") end },
  { "logging(direct)", function(device) return logged(R.direct(device)) end },
  { "guard(pool)", function(device) return R.guard(R.pool(device)) end },
  { "guard(direct)", function(device) return R.guard(R.direct(device)) end },
  { "faulty(pool)", function(device) return R.faulty(R.pool(device), { after = 1000000 }) end },
  { "logging(budget(pool))", function(device) return logged(R.budget(R.pool(device), "1GB")) end },
  {
    "budget(guard(logging(guard(async))))",
    function(device)
      local inner = R.guard(R.async(device), { quarantine = 0 })
      return R.budget(R.guard(logged(inner), { redzone = 1000 }), "64MiB")
    end,
  },
}

local function counters(resource)
  local stats = resource:stats()
  stats.failures = nil
  return stats
end

for _, stack in ipairs(stacks) do
  local name, make = stack[1], stack[2]
  local tracks = not name:find("direct")

  describe(name, function()
    local device, memory

    local function set_up(seed)
      math.randomseed(seed)
      device = assert((stack.device or support.device)(seed))
      device:clear_findings()
      memory = assert(make(device))
    end

    local function check_nothing_is_left()
      assert(memory:trim())
      local stats = memory:stats()
      assert.same({ 0, 0, 0, 0 },
        { stats.live_bytes, stats.live_blocks, stats.pending_bytes, stats.reserved_bytes })
      assert.same({}, device:findings())
      memory:close()
    end

    -- On a simulator, each seed runs the streams in another order.
    local function seeded(title, body)
      it(title, function()
        local seed = 0
        repeat
          seed = seed + 1
          set_up(seed)
          local passed, failure = pcall(function()
            body()
            check_nothing_is_left()
          end)
          assert(passed, ("seed %d: %s"):format(seed, failure))
        until seed >= SEEDS or device:info().backend ~= "sim"
      end)
    end

    seeded("describes the block that it gives", function()
      local stream <close> = assert(device:stream())
      local block <close> = assert(memory:allocate(1000, stream, "weights"))
      assert.same({ 1000, "weights", 256, stream.id, 0, "live" },
        { block.bytes, block.tag, block.align, block.stream_id, block.device_ordinal, block.state })
      assert.equal(0, block.ptr % 256)
      assert.equal(0, memory:device_ordinal())
      assert.matches("'weights', 1000 B at 0x%x+, live", tostring(block))
      local live = { ptr = block.ptr, bytes = 1000, tag = "weights", generation = block.generation }
      assert.same({ live }, memory:live())
    end)

    seeded("defaults to the device's own stream and no tag", function()
      local block <close> = assert(memory:allocate("1KiB"))
      assert.same({ KiB, 0, "untagged" }, { block.bytes, block.stream_id, block.tag })
    end)

    seeded("counts bytes as they were asked for", function()
      local a, b = assert(memory:allocate(1)), assert(memory:allocate(3 * MiB + 5))
      assert.equal(3 * MiB + 6, memory:bytes_outstanding())
      assert.is_true(memory:deallocate(b))
      local stats = memory:stats()
      assert.same({ 1, 1, 2, 3 * MiB + 6 },
        { stats.live_bytes, stats.live_blocks, stats.allocations, stats.peak_live_bytes })
      assert.equal(stats.live_bytes + stats.pending_bytes, memory:bytes_outstanding())
      assert.is_true(stats.peak_reserved_bytes >= stats.peak_live_bytes)
      assert.is_true(memory:reap_pending())
      assert.equal(1, memory:bytes_outstanding())
      assert.is_true(a:free())
    end)

    seeded("keeps each block's contents apart through random churn on three streams", function()
      local streams = { assert(device:stream()), assert(device:stream()) }
      local live, generations = {}, {}
      for step = 1, 150 do
        local slot = math.random(12)
        local old = live[slot]
        if old then
          assert.equal(old.byte:rep(old.block.bytes), old.block:read())
          assert(old.block:free())
        end
        local stream = streams[math.random(3)]
        local block = assert(memory:allocate(math.random(1 << math.random(17)), stream))
        assert.is_nil(generations[block.generation])
        generations[block.generation] = true
        if stream then
          assert(stream:fill(block, step))
          assert(block.memory ~= "pinned" or stream:synchronize())
        else
          assert(block:write(string.char(step):rep(block.bytes)))
        end
        live[slot] = { block = block, byte = string.char(step) }
      end
      for _, entry in pairs(live) do
        assert(entry.block:free())
      end
    end)

    seeded("refuses a second free, even when the address has a new owner", function()
      local first = assert(memory:allocate(KiB, nil, "first"))
      assert(first:free())
      assert(memory:reap_pending())
      local second <close> = assert(memory:allocate(KiB))
      local before = counters(memory)
      assert.matches("'first'", fails("UseAfterFree", first:free()))
      fails("UseAfterFree", memory:deallocate(first))
      assert.is_true(first:close())
      assert.same(before, counters(memory))
      assert.same({ "freed", "live" }, { first.state, second.state })
    end)

    seeded("refuses another resource's block", function()
      local other <close> = assert(make(device))
      local block <close> = assert(other:allocate(KiB))
      local before = counters(memory)
      assert.matches("another resource", fails("UseAfterFree", memory:deallocate(block)))
      assert.same(before, counters(memory))
      assert.equal("live", block.state)
    end)

    seeded("refuses every use of a freed block", function()
      local stream <close> = assert(device:stream())
      local block = assert(memory:allocate(KiB))
      local slice = assert(block:slice(0, 16))
      assert(block:free())
      fails("UseAfterFree", block:read())
      fails("UseAfterFree", block:write("x"))
      fails("UseAfterFree", block:slice(0, 1))
      fails("UseAfterFree", slice:read())
      fails("UseAfterFree", stream:fill(block, 0))
      fails("UseAfterFree", stream:write(slice, "x"))
    end)

    seeded("refuses bad requests and changes no counter", function()
      local block <close> = assert(memory:allocate(KiB))
      local before = counters(memory)
      raises("negative", memory.allocate, memory, -1)
      raises("not a whole number", memory.allocate, memory, 1.5)
      raises("not a number", memory.allocate, memory, 0 / 0)
      raises("too large", memory.allocate, memory, math.huge)
      raises("too large", memory.allocate, memory, 2 ^ 63)
      raises("the unit must be", memory.allocate, memory, "4 parsecs")
      raises("string expected", memory.allocate, memory, 1, nil, 5)
      raises("gpumem.stream expected", memory.allocate, memory, 1, "tag")
      fails("Driver", memory:allocate(0))
      fails("StreamMisuse", memory:allocate(1, gpumem.simulator():stream()))
      for _, huge in ipairs { 1 << 50, math.maxinteger - 255, math.maxinteger } do
        fails(name:find("budget") and "OutOfBudget" or "OutOfMemory", memory:try_allocate(huge))
      end
      assert.same(before, counters(memory))
      assert.equal(5, memory:stats().failures)
      assert.equal("live", block.state)
    end)

    seeded("frees a block that goes out of scope, and counts one that is collected", function()
      do
        local _ <close> = assert(memory:allocate(KiB))
      end
      assert.equal(0, memory:stats().collected_blocks)
      assert(memory:allocate(KiB))
      collectgarbage()
      assert.same({ 0, 1 }, { memory:stats().live_blocks, memory:stats().collected_blocks })
    end)

    seeded("keeps a block working after its resource is closed", function()
      local other = assert(make(device))
      local block = assert(other:allocate(KiB))
      assert.is_true(other:close())
      assert.is_true(other:close())
      raises("closed gpumem.resource", other.stats, other)
      assert.equal("gpumem.resource: closed", tostring(other))
      assert(block:write("still here"))
      assert.equal("still here", block:read(10))
      assert.is_true(block:free())
      fails("UseAfterFree", block:free())
    end)

    seeded(tracks and "orders a block's uses across streams" or "tracks no use", function()
      local writer <close> = assert(device:stream())
      local reader <close> = assert(device:stream())
      local block <close> = assert(memory:allocate(KiB))
      local copy <close> = assert(memory:allocate(KiB))
      assert.equal(tracks, memory:supports_block_use_tracking())
      if not tracks then
        fails("StreamMisuse", memory:prepare_block_use(block, writer, "write"))
        fails("StreamMisuse", memory:finish_block_use(block, writer, "write"))
        fails("StreamMisuse", memory:record_block_use(block, reader))
        fails("StreamMisuse", writer:use({ write = { block } }, error))
      else
        assert(memory:prepare_block_use(block, writer, "write"))
        assert(writer:delay(2))
        assert(writer:fill(block, 7))
        assert(memory:finish_block_use(block, writer, "write"))
        assert(reader:use({ read = { block }, write = { copy } }, function()
          return reader:copy(copy, block)
        end))
        assert.equal(("\7"):rep(KiB), copy:read())
        assert(memory:record_block_use(block, reader))
      end
    end)

    local is_custom = name:find("custom")
    seeded(is_custom and "refuses another thread" or "loses no byte to four threads", function()
      if is_custom then
        local thread <close> = assert(gpumem.thread(function(shared)
          return select(3, shared:allocate(1)), select(3, shared:trim())
        end, memory))
        return assert.same({ true, "FailedPrecondition", "FailedPrecondition" }, { thread:join() })
      end
      local threads = {}
      for id = 1, 4 do
        threads[id] = assert(gpumem.thread(function(shared, gpu, byte)
          local stream <close> = assert(gpu:stream())
          for step = 1, 40 do
            local block <close> = assert(shared:allocate(step * 100, stream))
            assert(stream:fill(block, byte))
            assert(block.memory ~= "pinned" or stream:synchronize())
            assert(block:read() == string.char(byte):rep(block.bytes))
            assert(step % 16 > 0 or shared:trim())
          end
        end, memory, device, id))
      end
      for _, thread in ipairs(threads) do
        assert(thread:join())
      end
      assert.equal(160, memory:stats().allocations)
    end)
  end)
end
