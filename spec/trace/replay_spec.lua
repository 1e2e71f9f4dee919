local gpumem = require "gpumem"
local helpers = require "spec.support.trace_helpers"
local support = require "spec.support"
local trace = require "gpumem.trace"

local R = gpumem.resource
local MIB = 1 << 20

--- Peaks at 14 MiB on two streams, and ends with blocks live.
local JOB = ([[
action,ptr,bytes,stream_id,tag
allocate,0x1,%d,0,weights
allocate,0x2,%d,7,layer
allocate,0x3,%d,7,layer
allocate,0x4,%d,0,logits
deallocate,0x2,,,
]]):format(6 * MIB, 2 * MIB, 2 * MIB, 4 * MIB)

local function churn(count)
  local rows = { "action,ptr,bytes,stream_id" }
  for stream = 1, count do
    rows[#rows + 1] = ("allocate,0x1,256,%d\ndeallocate,0x1,256,%d"):format(stream, stream)
  end
  return helpers.load(table.concat(rows, "\n"))
end

describe("trace.load", function()
  it("fails with Io on a missing file or a folder", function()
    local path = support.temp_path "absent"
    assert.matches(path, support.fails("Io", trace.load(path)), 1, true)
    assert.matches("directory", support.fails("Io", trace.load "spec"))
  end)

  it("says what it expected of a file that is no trace", function()
    helpers.refuses("", "Corrupt", "is empty")
    helpers.refuses("Dear diary\27[2J\n", "Corrupt", 'line 1: "Dear diary?[2J"', "PyTorch snapshot")
    helpers.refuses(("\0"):rep(200000), "Corrupt", "offset 0", "PyTorch snapshot")
    helpers.refuses("\u{9B}2J\n", "Corrupt", 'line 1: "??2J"')
  end)

  it("names the files that get mistaken for traces", function()
    for contents, phrase in pairs {
      ["BZh1"] = "compressed with bzip2",
      ["PK\3\4\0"] = "torch.save",
      ['{\n "segments": [],\n "device_traces": [[]]\n}\n'] = "snapshot saved as JSON",
      ['\u{FEFF}{"device_traces":[[{"action":"alloc"}]]}\n'] = "snapshot saved as JSON",
      ['[{"device": 0, "total_size": 512}]'] = "snapshot saved as JSON",
      ['{\n "schemaVersion": 1,\n "traceEvents": []\n}'] = "Chrome trace",
      ["[[-1, 1, 1024, 7]]"] = "memory timeline",
      ['[\n {"action": "allocate"}\n]'] = "a whole record on each line",
      ["\n<!DOCTYPE html>"] = "web page",
    } do
      helpers.refuses(contents, "Unsupported", phrase)
    end
  end)

  it("does not take a log for such a file by its title or its other fields", function()
    assert.equal("+5", helpers.outline "[run 7]\naction,ptr,bytes\nallocate,1,5\n")
    local record = '{"action":"allocate","ptr":%d,"bytes":5,"segments":1}\n'
    assert.equal("+5 +5", helpers.outline(record:format(1) .. record:format(2)))
  end)

  it("has only GPU 0 in a format without GPUs", function()
    local path = helpers.fixture "intervals.csv"
    assert.truthy(trace.load(path, { gpu = 0 }))
    assert.matches("no GPU 1", support.fails("InvalidArgument", trace.load(path, { gpu = 1 })))
  end)

  it("raises on misuse", function()
    local path = helpers.fixture "intervals.csv"
    for phrase, options in pairs { device = { device = 0 }, gpu = { gpu = -1 }, table = "0" } do
      assert.error_matches(function()
        trace.load(path, options)
      end, phrase)
    end
  end)
end)

describe("a trace", function()
  it("describes itself", function()
    assert.matches("gpumem.trace.*4 allocations, peak 14 MiB", tostring(helpers.load(JOB)))
  end)

  it("has iterators that are independent, and stay at the end", function()
    local loaded = helpers.load "action,ptr,bytes\nallocate,0x1,5\n"
    local first, second = loaded:events(), loaded:events()
    assert.equal(5, first().bytes)
    assert.is_nil(first())
    assert.is_nil(first())
    assert.equal(5, second().bytes)
  end)

  it("raises once it is closed, even in a loop under way", function()
    local loaded = helpers.load(JOB)
    local next_event = loaded:events()
    loaded:close()
    loaded:close()
    assert.error_matches(next_event, "closed")
    assert.error_matches(function()
      trace.replay(loaded, helpers.pool())
    end, "closed")
  end)
end)

describe("trace.replay", function()
  it("gives the peak and who held it", function()
    local result = assert(trace.replay(helpers.load(JOB), helpers.pool "64MiB"))
    assert.same({
      completed = true,
      format = "gpumem",
      allocations = 4,
      streams = 2,
      peak_live_bytes = 14 * MIB,
      peak_reserved_bytes = 14 * MIB,
      capacity_bytes = 64 * MIB,
      peak_holders = {
        { tag = "weights", bytes = 6 * MIB, blocks = 1 },
        { tag = "layer", bytes = 4 * MIB, blocks = 2 },
        { tag = "logits", bytes = 4 * MIB, blocks = 1 },
      },
      notes = {},
    }, result)
  end)

  for _, name in ipairs { "pool", "async", "direct" } do
    it("leaves nothing behind in " .. name .. ", whether or not the trace fits", function()
      for memory, fits in pairs { ["1GiB"] = true, ["12MiB"] = false } do
        local device <close> = assert(gpumem.simulator { memory = memory })
        local resource <close> = assert(R[name](device))
        assert.equal(fits, assert(trace.replay(helpers.load(JOB), resource)).completed)
        assert.equal(0, resource:bytes_outstanding())
        assert.same({}, device:findings())
      end
    end)
  end

  it("gives no reserved bytes for the driver's allocators, which are not modelled", function()
    for _, name in ipairs { "async", "direct" } do
      local memory <close> = R.budget(R[name](gpumem.simulator()), "1GiB")
      assert.is_nil(assert(trace.replay(helpers.load(JOB), memory)).peak_reserved_bytes)
    end
  end)

  it("raises on an argument that it does not take", function()
    support.raises("option 'fit'", trace.replay, helpers.load(JOB), helpers.pool(), { fit = true })
    support.raises("argument #4", trace.replay, helpers.load(JOB), helpers.pool(), {}, 1)
  end)

  it("gives the same result twice", function()
    local loaded = assert(trace.load "examples/traces/distilgpt2_train.csv")
    local pool <close> = helpers.pool()
    assert.same(assert(trace.replay(loaded, pool)), assert(trace.replay(loaded, pool)))
  end)

  it("does not count what the resource reserved before", function()
    local pool <close> = helpers.pool "1GiB"
    assert(pool:allocate "500MiB"):free()
    assert(pool:trim())
    assert.equal(14 * MIB, assert(trace.replay(helpers.load(JOB), pool)).peak_reserved_bytes)
  end)

  it("passes on each block's tag, and gives each stream one of its own", function()
    local sink = gpumem.sink.memory()
    assert(trace.replay(helpers.load(JOB), R.logging(helpers.pool(), sink)))
    local records = sink:snapshot()
    assert.same({ "weights", 0 }, { records[1].tag, records[1].stream_id })
    assert.not_equal(0, records[2].stream_id)
    assert.equal(records[2].stream_id, records[3].stream_id)
  end)

  it("keeps reserved bytes flat over thousands of streams", function()
    local result = assert(trace.replay(churn(3000), helpers.pool "1GiB"))
    assert.same({ 3000, 2 * MIB }, { result.streams, result.peak_reserved_bytes })
  end)

  it("says which request failed and who held the memory", function()
    local result = assert(trace.replay(helpers.load(JOB), helpers.pool "12MiB"))
    assert.same({ false, 4, 14 * MIB },
      { result.completed, result.allocations, result.peak_live_bytes })
    assert.is_nil(result.peak_reserved_bytes)
    assert.matches("^OutOfMemory: ", result.failure.message)
    result.failure.message = nil
    assert.same({
      action = "allocate",
      event = 4,
      id = 4,
      kind = "OutOfMemory",
      bytes = 4 * MIB,
      stream = 0,
      tag = "logits",
      live_bytes = 10 * MIB,
      live_blocks = 3,
      holders = {
        { tag = "weights", bytes = 6 * MIB, blocks = 1 },
        { tag = "layer", bytes = 4 * MIB, blocks = 2 },
      },
      fragmentation = false,
    }, result.failure)
  end)

  it("blames fragmentation when survivors pin every page", function()
    local rows = { "lower,upper,size" }
    for _ = 1, 4 do
      rows[#rows + 1] = ("0,3,%d\n0,1,%d"):format(MIB, MIB)
    end
    rows[#rows + 1] = ("2,3,%d\n"):format(4 * MIB)
    local result = assert(trace.replay(helpers.load(table.concat(rows, "\n")), helpers.pool "8MiB"))
    assert.same({ 9, true }, { result.failure.id, result.failure.fragmentation })
  end)

  it("blames no fragmentation for another user's blocks or an injected failure", function()
    local memory = R.budget(helpers.pool(), "16MiB")
    local _ <close> = assert(memory:allocate "4MiB")
    local failure = assert(trace.replay(helpers.load(JOB), memory)).failure
    assert.same({ "OutOfBudget", false }, { failure.kind, failure.fragmentation })
    local faulty = R.faulty(helpers.pool(), { after = 2 })
    failure = assert(trace.replay(helpers.load(JOB), faulty)).failure
    assert.same({ 3 }, { failure.id, failure.fragmentation })
  end)

  it("delivers more records to a callback than its queue holds", function()
    local rows = "action,ptr,bytes\n" .. ("allocate,0x1,1\ndeallocate,0x1,1\n"):rep(35000)
    local seen = 0
    local memory = R.logging(helpers.pool(), gpumem.sink.callback(function(record)
      seen = seen + (record.ptr and 1 or 0)
    end))
    assert(trace.replay(helpers.load(rows), memory))
    assert.equal(70000, seen)
  end)

  it("finishes if a callback closes the trace and the resource under it", function()
    local loaded = churn(1500)
    local memory
    memory = R.logging(helpers.pool(), gpumem.sink.callback(function()
      loaded:close()
      memory:close()
    end))
    assert.is_true(assert(trace.replay(loaded, memory)).completed)
  end)

  it("frees its blocks when it is interrupted", function()
    local loaded = helpers.load("lower,upper,size\n" .. ("0,1,256\n"):rep(5000))
    local pool <close> = helpers.pool()
    assert.error_matches(function()
      gpumem._internal.replay_trace(loaded, pool, function()
        error "interrupted"
      end)
    end, "interrupted")
    assert.equal(0, pool:bytes_outstanding())
    assert.is_true(pool:stats().allocations < 5000)
  end)
end)
