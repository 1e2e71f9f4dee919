-- PyTorch's caching allocator. The sizes here were worked out from its documented rules.

local gpumem = require "gpumem"
local pickle = require "spec.support.trace_pickle"
local support = require "spec.support"
local torch = require "gpumem.allocators.torch"
local trace = require "gpumem.trace"

local KiB, MiB = 1 << 10, 1 << 20

describe("PyTorch's allocator", function()
  local sim, memory, kept

  local function open(options, card)
    sim, kept = gpumem.simulator { memory = card and card * MiB }, {}
    memory = assert(torch(sim, options))
  end

  local function take(bytes, stream)
    kept[#kept + 1] = assert(memory:allocate(bytes, stream))
    return kept[#kept]
  end

  local function reserved()
    assert.equal(sim:info().total_bytes - sim:info().free_bytes, memory:stats().reserved_bytes)
    return memory:stats().reserved_bytes / MiB
  end

  it("takes segments of 2 MiB, of 20 MiB, or of the request's own size", function()
    for bytes, segment in pairs {
      [1] = 2, [MiB] = 2, [MiB + 1] = 20, [10 * MiB - 512] = 20, [10 * MiB] = 10, [21 * MiB] = 22,
    } do
      open()
      take(bytes)
      assert.equal(segment, reserved(), bytes)
    end
  end)

  it("rounds to 512 bytes, or to divisions of a power of two", function()
    for divisions, step in pairs {
      [1] = 1200 * KiB + 512, [4] = 1280 * KiB, ["[2:2,>:4]"] = 1536 * KiB, ["[1:8]"] = 1280 * KiB,
    } do
      open { roundup_power2_divisions = divisions }
      local first = take(1200 * KiB + 1).ptr
      assert.equal(step, take(1200 * KiB + 1).ptr - first, divisions)
    end
  end)

  it("keeps each stream's memory to that stream", function()
    open()
    take(30 * MiB):free()
    take(30 * MiB, sim:stream())
    take(30 * MiB)
    assert.equal(60, reserved())
  end)

  it("gives its cache back when the card is full, but no segment that is in use", function()
    open(nil, 100)
    take(60 * MiB):free()
    take(80 * MiB):free()
    assert.equal(80, reserved())
    take(2 * MiB)
    assert.matches("90 MiB asked, with 80 MiB reserved of 100 MiB",
      support.fails("OutOfMemory", memory:allocate(90 * MiB)))
  end)

  it("splits no block of max_split_size_mb, and gives back only as many as it must", function()
    open({ max_split_size_mb = 32 }, 160)
    for _, block in ipairs { take(40 * MiB), take(100 * MiB) } do
      block:free()
    end
    take(2 * MiB)
    assert.equal(160, reserved())
    take(30 * MiB)
    assert.equal(150, reserved())
  end)

  it("gives back its oldest idle segments above garbage_collection_threshold", function()
    open({ garbage_collection_threshold = 0.5 }, 200)
    local old, new = take(60 * MiB), take(50 * MiB)
    old:free()
    take(70 * MiB):free()
    assert.equal(120, reserved())
    new:free()
  end)

  it("grows an expandable segment by pages, and unmaps those between its blocks", function()
    open({ expandable_segments = true }, 120)
    local first, second = take(50 * MiB), take(30 * MiB)
    assert.same({ 80, 50 * MiB }, { reserved(), second.ptr - first.ptr })
    assert(second:write("kept") and first:free())
    assert(take(70 * MiB):write("end", 70 * MiB - 3))
    assert.same({ 120, "kept", {} }, { reserved(), second:read(4), sim:findings() })
  end)

  it("raises for a setting that is unknown or out of range", function()
    open()
    support.raises("no setting 'max_split_size'", torch, sim, { max_split_size = 64 })
    for name, value in pairs {
      max_split_size_mb = 19, roundup_power2_divisions = 3, garbage_collection_threshold = 1,
      expandable_segments = 1, limit = -1,
    } do
      support.raises(name .. " must be", torch, sim, { [name] = value })
    end
  end)

  describe("in a replay", function()
    local function replay(events, segments)
      local job =
        assert(trace.load(support.temp_file("job.pickle", pickle.snapshot(events, segments))))
      open()
      local result = assert(trace.replay(job, memory))
      assert(memory:trim())
      assert.equal(0, reserved())
      return result.peak_reserved_bytes // MiB, result.recorded_peak_reserved_bytes // MiB
    end

    local function events(...)
      local list = {}
      for position, row in ipairs { ... } do
        list[position] = pickle.event(row[1], row[2] * MiB, row[3] * MiB, row[4])
      end
      return list
    end

    it("follows empty_cache, and a release that made room", function()
      for _, name in ipairs { "empty_cache", "forward" } do
        assert.same({ 50, 50 }, { replay(events(
          { "segment_alloc", 100, 30 }, { "alloc", 100, 30 }, { "free_completed", 100, 30 },
          { "segment_free", 100, 30, { frames = { pickle.frame("memory.py", 1, name) } } },
          { "segment_alloc", 200, 50 }, { "alloc", 200, 50 }
        ), { pickle.segment(200 * MiB, 50 * MiB, { pickle.block(200 * MiB, 50 * MiB) }) }) })
      end
    end)

    it("keeps a private pool's idle memory from other requests", function()
      assert.same({ 60, 60 }, { replay(events(
        { "segment_alloc", 100, 30 }, { "alloc", 100, 30 }, { "free_completed", 100, 30 },
        { "segment_alloc", 200, 30 }, { "alloc", 200, 30 }
      ), {
        pickle.segment(100 * MiB, 30 * MiB, {}, { segment_pool_id = { 0, 1 } }),
        pickle.segment(200 * MiB, 30 * MiB, { pickle.block(200 * MiB, 30 * MiB) }),
      }) })
    end)

    it("starts from the segments and the places that a late recording began with", function()
      assert.same({ 124, 124 }, { replay(events(
        { "alloc", 100, 4 }, { "free_completed", 100, 4 }, { "segment_alloc", 300, 24 },
        { "alloc", 300, 24 }
      ), {
        pickle.segment(100 * MiB, 100 * MiB, { pickle.block(115 * MiB, 70 * MiB) }),
        pickle.segment(300 * MiB, 24 * MiB, { pickle.block(300 * MiB, 24 * MiB) }),
      }) })
    end)
  end)
end)
