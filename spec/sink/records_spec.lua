-- What a logging resource records, seen through the memory and ring sinks.

local gpumem = require "gpumem"
local support = require "spec.support"

local R, S, fails, raises = gpumem.resource, gpumem.sink, support.fails, support.raises

-- Without the fields that differ from run to run.
local function steady(record)
  assert.is_true(record.order_counter > 0 and record.thread_id > 0)
  assert.near(os.time(), record.timestamp_nanos / 1e9, 3600)
  record.order_counter, record.thread_id, record.timestamp_nanos = nil, nil, nil
  return record
end

local function column(sink, field)
  local values = {}
  for i, record in ipairs(sink:snapshot()) do
    values[i] = record[field] or false
  end
  return values
end

describe("logging", function()
  local device, sink, memory

  before_each(function()
    device = support.device()
    sink = S.memory()
    memory = R.logging(R.budget(R.pool(device), 1000), sink)
  end)

  it("records an allocation, a free and a reap", function()
    local stream <close> = device:stream()
    local block = assert(memory:allocate(100, stream, "kv"))
    assert(memory:record_block_use(block) and block:free() and memory:reap_pending())
    local records = sink:snapshot()
    local expected = { action = "allocate", device_ordinal = 0, stream_id = stream.id,
      ptr = block.ptr, bytes = 100, tag = "kv", generation = block.generation, result = "Ok" }
    assert.equal(3, #records)
    assert.same(expected, steady(records[1]))
    expected.action = "deallocate"
    assert.same(expected, steady(records[2]))
    assert.same({ action = "reap_pending", device_ordinal = 0, result = "Ok" }, steady(records[3]))
  end)

  it("records a failed allocation without an address, once", function()
    local message = fails("OutOfBudget", memory:allocate(2000, nil, "big"))
    assert.equal(1, #sink)
    assert.same({ action = "allocate", device_ordinal = 0, stream_id = 0, bytes = 2000, tag = "big",
      result = "OutOfBudget", message = message }, steady(sink:snapshot()[1]))
  end)

  it("records a failed free with the block's fields", function()
    local block = assert(memory:allocate(10, nil, "twice"))
    assert(block:free())
    local message = fails("UseAfterFree", block:free())
    assert.same({ action = "deallocate", device_ordinal = 0, stream_id = 0, ptr = block.ptr,
      bytes = 10, tag = "twice", generation = block.generation, result = "UseAfterFree",
      message = message }, steady(sink:snapshot()[3]))
  end)

  it("shows the collector's free between a refusal and its retry", function()
    collectgarbage("stop")
    finally(function() collectgarbage("restart") end)
    assert(memory:allocate(1000))
    local _ <close> = assert(memory:allocate(1000))
    assert.same({ "Ok", "OutOfBudget", "Ok", "Ok" }, column(sink, "result"))
    assert.same({ false, false, true, false }, column(sink, "collected"))
  end)

  it("cuts a long message at a character", function()
    local sim = gpumem.simulator()
    local logged = R.logging(R.async(sim), sink)
    for padding = 0, 2 do
      local block = assert(logged:allocate(1, nil, ("x"):rep(padding) .. ("€"):rep(200)))
      assert(block:free())
      local whole = fails("UseAfterFree", block:free())
      assert.matches(("€"):rep(90), whole)
      local cut = sink:snapshot()[#sink].message
      assert.is_true(#cut <= 256 and #cut > 250 and utf8.len(cut) ~= nil)
      assert.equal(whole:sub(1, #cut - 3) .. "…", cut)
    end
  end)

  it("numbers records in one order across sinks", function()
    local other_sink = S.memory()
    local other = R.logging(R.direct(device), other_sink)
    assert(memory:reap_pending() and other:reap_pending() and memory:reap_pending())
    local mine, theirs = column(sink, "order_counter"), column(other_sink, "order_counter")
    assert.is_true(mine[1] < theirs[1] and theirs[1] < mine[2])
  end)

  it("keeps working after the resource and the sink are dropped", function()
    local block = assert(R.logging(R.pool(device), S.memory()):allocate(8))
    collectgarbage()
    assert.is_true(block:free())
  end)

  it("counts no drops when there are none, and only logging counts them", function()
    assert.same({ 0 }, { memory:dropped_records() })
    assert.same({ 0 }, { R.budget(memory, 1):dropped_records() })
    raises("needs a logging resource", memory.dropped_records, R.pool(device))
  end)
end)

describe("a sink in memory", function()
  it("can be counted and cleared", function()
    local sink = S.memory()
    assert.same({ true, 0, {} }, { sink:is_empty(), #sink, sink:snapshot() })
    assert(R.logging(R.pool(gpumem.simulator()), sink):allocate(1):free())
    assert.same({ false, "gpumem.sink: memory, 2 records" }, { sink:is_empty(), tostring(sink) })
    assert(sink:clear())
    assert.equal(0, #sink)
  end)

  it("keeps the newest if it is a ring", function()
    local ring = S.ring(3)
    local memory = R.logging(R.pool(gpumem.simulator()), ring)
    for bytes = 1, 4 do
      assert(memory:allocate(bytes):free())
    end
    assert.same({ 3, 4, 4 }, column(ring, "bytes"))
    assert.equal(0, memory:dropped_records())
    raises("count must be a whole number of at least 1", S.ring, 0)
  end)

  it("is the only kind with a snapshot", function()
    local null = S.null()
    raises("only a memory or ring sink can do this, not a null sink", null.snapshot, null)
  end)
end)
