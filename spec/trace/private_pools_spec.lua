local helpers = require "spec.support.trace_helpers"
local pickle = require "spec.support.trace_pickle"
local trace = require "gpumem.trace"

local block, segment, snapshot = pickle.block, pickle.segment, pickle.snapshot

local MIB = 1 << 20
local GRAPH, OTHER, EAGER = 1 << 30, 2 << 30, 3 << 30
local CAPTURE_STREAM = 64

local function captured(action, address, mib, extra)
  local made = pickle.event(action, address, mib * MIB, extra)
  made.stream = CAPTURE_STREAM
  return made
end

local function pool_segment(address, mib, id, blocks)
  return segment(address, mib * MIB, blocks or {},
    { stream = CAPTURE_STREAM, segment_pool_id = id })
end

--- A graph uses 40 MiB and frees it during its capture. Then eager work takes 30 MiB.
local function job(before_eager, reserve)
  local events = { reserve or captured("segment_alloc", GRAPH, 40), captured("alloc", GRAPH, 40),
    captured("free_completed", GRAPH, 40) }
  table.move(before_eager, 1, #before_eager, #events + 1, events)
  table.insert(events, pickle.event("segment_alloc", EAGER, 30 * MIB))
  table.insert(events, pickle.event("alloc", EAGER, 30 * MIB))
  table.insert(events, pickle.event("free_completed", EAGER, 30 * MIB))
  table.insert(events, pickle.event("segment_free", EAGER, 30 * MIB))
  return events
end

local function replay_on(mib, bytes)
  local pool <close> = helpers.pool(mib * MIB)
  local result = assert(trace.replay(helpers.load(bytes), pool))
  assert.equal(0, pool:bytes_outstanding())
  return result
end

local function assert_needs(mib, bytes)
  assert.same({ true, false },
    { replay_on(mib, bytes).completed, replay_on(mib - 2, bytes).completed })
end

describe("a private pool", function()
  local kept = snapshot(job {}, { pool_segment(GRAPH, 40, { 0, 1 }) })

  it("stays reserved and is named, but is not counted as live", function()
    assert_needs(70, kept)
    local result = replay_on(70, kept)
    assert.same({ 2, 40 * MIB, 40 * MIB, { { id = "(0, 1)", bytes = 40 * MIB } } },
      { result.allocations, result.peak_live_bytes, result.private_bytes, result.private_pools })
  end)

  it("is not the pool (0, 0)", function()
    local bytes = snapshot(job {}, { pool_segment(GRAPH, 40, { 0, 0 }) })
    assert_needs(40, bytes)
    assert.is_nil(helpers.replay(bytes).private_pools)
  end)

  it("is not taken for fragmentation when a replay fails, even on its own memory", function()
    local failure = replay_on(68, kept).failure
    assert.same({ 2, 40 * MIB, false },
      { failure.id, failure.idle_private_bytes, failure.fragmentation })
    failure = replay_on(38, kept).failure
    assert.same({ "private pools", 40 * MIB, 1, false },
      { failure.tag, failure.bytes, failure.event, failure.fragmentation, failure.id })
  end)

  it("is not taken for fragmentation when PyTorch ran out of memory", function()
    local refusal = pickle.event("oom", nil, 30 * MIB, { device_free = MIB })
    local oom = helpers.replay(snapshot({ refusal },
      { pool_segment(GRAPH, 60, { 1, 0 }, { block(GRAPH, 10 * MIB) }) })).recorded_oom
    assert.same({ 50 * MIB, false }, { oom.idle_private_bytes, oom.fragmentation })
  end)

  it("is given back when PyTorch releases it, whole or page by page", function()
    local named = { pool_id = { 0, 1 } }
    assert_needs(40, snapshot(job { captured("segment_free", GRAPH, 40, named) }))
    assert_needs(60, snapshot(job({ captured("segment_unmap", GRAPH + 10 * MIB, 10, named) },
      captured("segment_map", GRAPH, 40)),
      { pool_segment(GRAPH, 10, { 0, 1 }), pool_segment(GRAPH + 20 * MIB, 20, { 0, 1 }) }))
  end)

  it("that is gone by the snapshot is known by its stream", function()
    local frames = { pickle.frame("/torch/cuda/graphs.py", 1, "capture_begin") }
    local function released(reserve, ...)
      local events = job({}, reserve)
      table.insert(events, captured("segment_free", GRAPH, 40))
      table.move({ ... }, 1, select("#", ...), #events + 1, events)
      return events
    end
    local begun = snapshot(released(captured("segment_alloc", GRAPH, 40, { frames = frames })))
    assert_needs(70, begun)
    assert.same({ { bytes = 40 * MIB } }, helpers.replay(begun).private_pools)
    assert_needs(70, snapshot(released(nil, captured("segment_alloc", OTHER, 2)),
      { pool_segment(OTHER, 2, { 0, 2 }) }))
    assert_needs(40, snapshot(released()))
  end)

  it("takes what a pool of ours would need, if that is more than PyTorch reserved", function()
    -- Our pool puts the second block right behind the first, whose hole is then too short.
    local bytes = snapshot({
      captured("segment_alloc", GRAPH, 30), captured("alloc", GRAPH, 10),
      captured("alloc", GRAPH + 20 * MIB, 10), captured("free_completed", GRAPH, 10),
      captured("alloc", GRAPH, 20),
    }, { pool_segment(GRAPH, 30, { 0, 1 }) })
    assert_needs(40, bytes)
  end)

  it("has an id of two numbers", function()
    helpers.refuses(snapshot({}, { pool_segment(GRAPH, 2, { 1 }) }), "Corrupt", "is not a pair")
  end)
end)
