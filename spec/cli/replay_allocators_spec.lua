-- gpumem replay with PyTorch's allocator, the user's own, and several at once.

local gpumem = require "gpumem"
local pickle = require "spec.support.trace_pickle"
local support = require "spec.support"

local MIB = 1 << 20
local SAMPLE = "examples/traces/distilgpt2_train.csv"

local function json(status, ...)
  local child = support.cli("replay", "--json", ...)
  assert.equal(status, child.status, child.stdout .. child.stderr)
  return gpumem._internal.json.decode(child.stdout)
end

local function column(result, key)
  local values = {}
  for position, row in ipairs(result.resources) do
    values[position] = row[key] or false
  end
  return values
end

local function event(action, at, size, name)
  return pickle.event(action, at * MIB, size * MIB,
    { frames = { pickle.frame("job.py", 7, name or "f") } })
end

-- A block of 2 MiB pins a segment of 200 MiB, and then 300 MiB are asked for.
local function pinning_job(settings)
  return support.temp_file("job.pickle", pickle.dumps {
    allocator_settings = { PYTORCH_CUDA_ALLOC_CONF = settings or "" },
    device_traces = { {
      event("segment_alloc", 1000, 200), event("alloc", 1000, 200),
      event("free_completed", 1000, 200),
      event("alloc", 1000, 2), event("segment_alloc", 500, 300), event("alloc", 500, 300, "grow"),
    } },
    segments = {
      pickle.segment(500 * MIB, 300 * MIB, { pickle.block(500 * MIB, 300 * MIB) }),
      pickle.segment(1000 * MIB, 200 * MIB, { pickle.block(1000 * MIB, 2 * MIB) }),
    },
  })
end

describe("gpumem replay of a snapshot", function()
  it("compares PyTorch's allocator with its settings and the pool", function()
    local result = json(0, pinning_job())
    assert.same({ "torch", "torch:expandable_segments=True", "torch:max_split_size_mb=128",
      "torch:max_split_size_mb=512", "torch:roundup_power2_divisions=4", "pool" },
      column(result, "name"))
    assert.same({ 500 * MIB, 320 * MIB, 320 * MIB, 500 * MIB, 544 * MIB, 302 * MIB },
      column(result, "smallest_memory_bytes"))
    assert.equal(500 * MIB, result.modelled_peak_reserved_bytes)
    assert.matches("As recorded, by PyTorch.*Smallest card.*The job needs 500 MiB;",
      support.cli("replay", pinning_job()).stdout)
  end)

  it("fails where PyTorch's would, and says by how much and what to try", function()
    assert.equal("The job needs 500 MiB, 100 MiB more than the 400 MiB that it has; 99.3% of its "
      .. "peak is from job.py:7 grow. Try PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True, with "
      .. "which it needs 320 MiB; no allocator could save more than 198 MiB (39.6%).",
      json(1, pinning_job(), "--memory", "400MiB").verdict)
    assert.matches("still 10 MiB too much", json(1, pinning_job(), "--memory", "310MiB").verdict)
    assert.matches("No setting is enough.* hold at least 2 MiB less",
      json(1, pinning_job(), "--memory", "300MiB").verdict)
    assert.matches("and so fits in 500 MiB", json(0, pinning_job(), "--memory", "500MiB").verdict)
    assert.is_true(json(0, pinning_job(), "--memory", "400MiB", "--resource", "pool").completed)
  end)

  it("has PyTorch's outcome, and not the pool's", function()
    local short = json(1, pinning_job(), "--memory", "400MiB", "--fit")
    assert.same({ false, "OutOfMemory", 300 * MIB, 500 * MIB, true }, { short.completed,
      short.failure.kind, short.failure.bytes, short.smallest_memory_bytes,
        short.resources[6].completed })

    -- The pool's pages of 8 MiB overshoot this card.
    local path = support.temp_file("exact.pickle", pickle.snapshot(
      { event("segment_alloc", 1000, 9002), event("alloc", 1000, 9002) },
      { pickle.segment(1000 * MIB, 9002 * MIB, { pickle.block(1000 * MIB, 9002 * MIB) }) }))
    local exact = json(0, path, "--memory", "9002MiB")
    assert.same({ true, false }, { exact.completed, exact.resources[6].completed, exact.failure })
  end)

  it("gives only lower bounds for a job that died for lack of memory", function()
    local path = support.temp_file("died.pickle", pickle.snapshot({
      event("segment_alloc", 1000, 200), event("alloc", 1000, 200),
      event("free_completed", 1000, 200), event("alloc", 1000, 2),
      pickle.event("oom", nil, 300 * MIB, { device_free = 200 * MIB }),
    }, { pickle.segment(1000 * MIB, 200 * MIB, { pickle.block(1000 * MIB, 2 * MIB) }) }))
    assert.matches("with which it needs at least 320 MiB and gets past the request that failed;",
      json(0, path).verdict)
    local report = support.temp_path("died.html")
    assert.matches("needs at least 500 MiB, and so gets past the request that failed in 600 MiB",
      json(0, path, "--memory", "600MiB", "--report", report).verdict)
    assert.matches("Gets past the request that failed in 600 MiB", support.read_file(report))
  end)

  it("says how much of the peak predates the recording", function()
    local path = support.temp_file("late.pickle", pickle.snapshot(
      { event("segment_alloc", 500, 100), event("alloc", 500, 100) }, {
        pickle.segment(500 * MIB, 100 * MIB, { pickle.block(500 * MIB, 100 * MIB) }),
        pickle.segment(1000 * MIB, 300 * MIB, { pickle.block(1000 * MIB, 300 * MIB) }),
      }))
    assert.matches("; 75.0%% of its peak is from before the recording began%.",
      json(0, path).verdict)
  end)

  it("gives no setting the credit for repacking what a late recording began with", function()
    local path = support.temp_file("late.pickle", pickle.snapshot(
      { event("segment_alloc", 500, 300), event("alloc", 500, 300),
        event("free_completed", 500, 300), event("alloc", 500, 300) }, {
        pickle.segment(500 * MIB, 300 * MIB, { pickle.block(500 * MIB, 300 * MIB) }),
        pickle.segment(1000 * MIB, 200 * MIB, { pickle.block(1000 * MIB, 20 * MIB) }),
      }))
    assert.same({ 500 * MIB, 500 * MIB }, column(
      json(0, path, "--resource", "torch", "--resource", "torch:max_split_size_mb=1000000"),
      "smallest_memory_bytes"))
    local result = json(0, path)
    local expandable = result.resources[2]
    assert.same({ 320 * MIB, 320 * MIB },
      { expandable.smallest_memory_bytes, expandable.baseline_bytes })
    assert.matches("does not show that a setting helps", result.verdict)
    assert.matches("Compare expandable_segments:True with 320 MiB",
      support.cli("replay", path).stdout)
  end)

  it("starts from the settings that were recorded", function()
    local path = pinning_job("backend:native,max_split_size_mb:128")
    assert.equal(320 * MIB, json(0, path, "--resource", "torch", "--fit").smallest_memory_bytes)
    assert.equal(500 * MIB,
      json(0, path, "--resource", "torch:max_split_size_mb=512", "--fit").smallest_memory_bytes)
  end)

  it("puts the table and the verdict in its report", function()
    local path = support.temp_path("job.html")
    json(1, pinning_job(), "--memory", "400MiB", "--report", path)
    for _, part in ipairs { "PyTorch, as recorded", "100 MiB more than",
      "Does not fit in 400 MiB" } do
      assert.matches(part, support.read_file(path), 1, true)
    end
  end)

  -- What PyTorch's real allocator needed, without and with expandable segments, over the peak.
  for path, ratios in pairs {
    ["traces/decomfl.pickle"] = { 1.048, 1.002 },
    ["traces/lm_infer_512.pickle"] = { 1.017, 1.012 },
    ["traces/lm_train_1024.pickle"] = { 1.020, 1.006 },
    ["../gpu/allocators/snapshots/graphs.pickle.xz"] = { 1.262 },
    ["../gpu/allocators/snapshots/streams.pickle.xz"] = { 1.014 },
    ["../gpu/allocators/snapshots/train_oom.pickle.xz"] = {},
  } do
    it("reserves what PyTorch did for " .. path:match("[^/]*$"), function()
      local result = json(0, support.shared_data(path) or support.skip(pending, "data", path))
      assert.equal(result.recorded_peak_reserved_bytes, result.modelled_peak_reserved_bytes)
      for position, ratio in ipairs(ratios) do
        assert.near(ratio,
          result.resources[position].smallest_memory_bytes / result.peak_live_bytes, 0.01)
      end
    end)
  end
end)

--- The source of an allocator that passes requests on, except for these fields.
local function allocator(fields, upstream)
  return ([[
    local g = require "gpumem"
    return function(device)
      local inner <close> = g.resource.%s
      return g.resource.custom(inner, {
        allocate = inner.allocate, free = function(_, piece) piece:free() end, %s })
    end]]):format(upstream or "pool(device)", fields)
end

describe("gpumem replay --resource", function()
  it("gives one table if it is repeated, and passes only if all complete", function()
    local names =
      { "torch", "examples/allocators/buddy.lua:arena=1MiB", "pool:page_size=2MiB", "direct" }
    local words = { pinning_job(), "--memory", "500MiB" }
    for _, name in ipairs(names) do
      table.move({ "--resource", name }, 1, 2, #words + 1, words)
    end
    local result = json(1, table.unpack(words))
    assert.same(names, column(result, "name"))
    assert.same({ true, false, true, true }, column(result, "completed"))
    assert.same({ 500 * MIB, 768 * MIB, 302 * MIB, false }, column(result, "smallest_memory_bytes"))
  end)

  it("gives a card on which the same allocator completes, where one step less does not", function()
    for _, name in ipairs { "torch:garbage_collection_threshold=0.9",
      "examples/allocators/bump.lua" } do
      local bytes = json(0, SAMPLE, "--resource", name, "--fit").smallest_memory_bytes
      assert.is_true(json(0, SAMPLE, "--resource", name, "--memory", bytes).completed)
      assert.is_false(json(1, SAMPLE, "--resource", name, "--memory", bytes - 2 * MIB).completed)
    end
  end)

  it("exits with 2 for a name or a setting that it does not know", function()
    for word, reason in pairs {
      ["jemalloc"] = "torch or FILE.lua, not 'jemalloc'",
      ["torch:expandable=True"] = "no setting 'expandable'",
      ["torch:max_split_size_mb=1"] = "20 or more",
      ["torch:expandable_segments"] = "name=value",
      ["pool:page_size=3MiB"] = "power of two",
      ["pool:page_size=4MiB,zzz=1"] = "no setting 'zzz'",
      ["examples/allocators/bump.lua:chnk=1"] = "no setting 'chnk'",
      ["examples/allocators/buddy.lua:arena=large"] = "must be a size",
      ["direct:limit=1"] = "direct has no setting 'limit'",
      ["absent.lua"] = "absent.lua",
    } do
      assert.matches(reason, json(2, SAMPLE, "--resource", word).error, 1, true)
    end
  end)

  it("exits with 2 for an allocator's file that is wrong, and says how", function()
    local function allocating(body)
      return allocator("allocate = function(_, bytes) " .. body .. " end")
    end
    for source, reason in pairs {
      ["return ("] = "does not load", ["error 'boom'"] = "boom", [""] = "must return a function",
      ["return function() end"] = "gave nothing, not a resource",
      ["return function() error 'boom' end"] = "boom",
      ["local g = require 'gpumem' return function() return g.resource.pool(g.simulator()) end"]
        = "another device",
      [allocating "error 'boom'"] = "boom",
      [allocating ""] = "gave nil",
      [allocating "return g.resource.pool(g.simulator()):allocate(bytes)"] =
        "another device's memory",
      [allocator "trim = function() error 'boom' end"] = "trim raised",
      [allocator "free = function(_, piece) piece:free() piece:free() end"] = "freed already",
      [allocator([[free = type, allocate = function(upstream, bytes)
        local _ <close> = LAST
        LAST = upstream:allocate(bytes)
        return LAST:slice(0)
      end]])] = "of it is live",
      [allocator("", "pool(device, { memory = 'pinned' })")] = "pinned or managed",
    } do
      local path = support.temp_file("allocator.lua", source)
      assert.matches(reason, json(2, SAMPLE, "--resource", path).error, 1, true)
    end
  end)

  it("holds what an allocator reserves to --memory, off the simulator too", function()
    local twice = support.temp_file("twice.csv", "lower,upper,size\n0,1,4194304\n1,2,4194304\n")
    for _, upstream in ipairs { "pool(device)", "direct(device)", "async(device)" } do
      local hoarder = support.temp_file("hoarder.lua",
        allocator("free = function(_, piece) _G[piece] = true end", upstream))
      assert.is_true(
        json(0, twice, "--resource", hoarder, "--device", "cpu", "--memory", "8MiB").completed)
      assert.equal("OutOfMemory",
        json(1, twice, "--resource", hoarder, "--device", "cpu", "--memory", "7MiB").failure.kind)
    end
  end)
end)

describe("an allocator's file in a built-in scenario", function()
  local function churn(source, ...)
    return support.cli("run", "churn", "--set", "operations=100", "--set",
      "resource=" .. support.temp_file("allocator.lua", source), ...)
  end

  it("reserves no more than the limit", function()
    local run = churn(allocator [[allocate = function(upstream, bytes, stream)
      return upstream:allocate(math.max(bytes, 4 << 20), stream)
    end]])
    assert.matches("and 16 MiB reserved\nPASSED", run.stdout)
  end)

  it("is bad input if it cannot give a block", function()
    for source, reason in pairs {
      ["return function() error 'boom' end"] = "boom",
      [allocator "allocate = function() return g.resource.pool(g.simulator()):allocate(256) end"]
        = "another device's memory",
      [allocator "allocate = function(upstream) return upstream:allocate '1GiB' end"]
        = "every request",
    } do
      local run = churn(source)
      assert.equal(2, run.status, run.stdout)
      assert.matches(reason, run.stderr)
      assert.not_matches("traceback", run.stderr)
    end
  end)

  it("can be interrupted in a loop", function()
    -- ThreadSanitizer holds a signal back until the C library is called.
    local loops = allocator "allocate = function() while os.time() do end end"
    assert.matches("Timeout: .*stack traceback:", churn(loops, "--timeout", "3").stdout)
  end)
end)
