local helpers = require "spec.support.trace_helpers"
local pickle = require "spec.support.trace_pickle"

local block, event, segment, snapshot = pickle.block, pickle.event, pickle.segment, pickle.snapshot

local MIB = 1 << 20
local A, B, C = 1 << 30, 2 << 30, 3 << 30

local function idle(address, size)
  return segment(address, size, { block(address, size, { state = "inactive" }) })
end

local function held(address, size)
  return segment(address, size, { block(address, size) })
end

--- Weights of 100 MiB stay. A step takes 200 MiB twice over, and after empty_cache one takes 50.
local JOB = {
  event("segment_alloc", A, 100 * MIB), event("alloc", A, 100 * MIB),
  event("segment_alloc", B, 200 * MIB), event("alloc", B, 200 * MIB),
  event("free_requested", B, 200 * MIB), event("free_completed", B, 200 * MIB),
  event("alloc", B, 200 * MIB),
  event("free_requested", B, 200 * MIB), event("free_completed", B, 200 * MIB),
  event("segment_free", B, 200 * MIB),
  event("segment_alloc", C, 50 * MIB), event("alloc", C, 50 * MIB),
  event("free_requested", C, 50 * MIB), event("free_completed", C, 50 * MIB),
}
local FINAL = { held(A, 100 * MIB), idle(C, 50 * MIB) }

local function skipping(actions)
  local events = {}
  for _, each in ipairs(JOB) do
    if not (" " .. actions .. " "):find(" " .. each.action .. " ") then
      events[#events + 1] = each
    end
  end
  return helpers.replay(snapshot(events, FINAL))
end

local function assert_no_peak(result, reason, live_bytes)
  assert.matches(reason, result.incomplete.reason)
  assert.equal(live_bytes, result.incomplete.live_bytes)
  for key in pairs(result) do
    assert.not_matches("peak", key)
  end
end

describe("a snapshot whose history is incomplete", function()
  it("has no peak if it holds a single event, whatever PyTorch had reserved", function()
    local last = { event("free_completed", B, 512) }
    local result = helpers.replay(snapshot(last, { held(A, 100 * MIB), idle(B, 600 * MIB) }))
    assert_no_peak(result, "single event", 100 * MIB + 512)
    assert.equal(700 * MIB, result.incomplete.reserved_bytes)
    assert_no_peak(helpers.replay(snapshot({ event("alloc", B, MIB) },
      { held(A, 100 * MIB), held(B, MIB) })), "single event", 101 * MIB)
  end)

  it("has no peak if max_entries cut it off, and the right one otherwise", function()
    -- From the 11th event on, it looks like a job that was recorded once its weights were loaded.
    for first = 1, 10 do
      local result = helpers.replay(snapshot({ table.unpack(JOB, first) }, FINAL))
      if first <= 4 or first == 7 then
        assert.equal(300 * MIB, result.peak_live_bytes)
      else
        assert_no_peak(result, ".", first <= 9 and 300 * MIB or 150 * MIB)
      end
    end
  end)

  it("has no peak if its many events use little of what was reserved before them", function()
    local events = {}
    for position = 1, 200, 2 do
      events[position], events[position + 1] = event("alloc", B, MIB), event("free", B, MIB)
    end
    assert_no_peak(helpers.replay(snapshot(events, { held(A, 100 * MIB), idle(B, 600 * MIB) })),
      "reserved much more", 101 * MIB)
    assert_no_peak(helpers.replay(snapshot(events, { idle(B, 600 * MIB) })), "much more", MIB)
  end)

  it("has no peak if the job went on after it", function()
    assert_no_peak(helpers.replay(snapshot(JOB, { held(A, 100 * MIB), held(C, 50 * MIB) })),
      "went on", 300 * MIB)
  end)
end)

describe("a snapshot with skip_actions", function()
  it("reads like a whole one without either kind of free", function()
    local whole = skipping ""
    assert.same({ 300 * MIB, 300 * MIB, {} },
      { whole.peak_live_bytes, whole.recorded_peak_reserved_bytes, whole.notes })
    assert.same(whole, skipping "free_requested")
    local result = skipping "free_completed"
    assert.matches("freed at free_requested", table.remove(result.notes))
    assert.same(whole, result)
  end)

  it("keeps a block whose free was still waiting at the end", function()
    local waiting = segment(A, 512, { block(A, 7, { state = "active_pending_free" }) })
    assert.equal("+5 -5 +7 +9", helpers.outline(snapshot({
      event("alloc", A, 5), event("free_requested", A, 5),
      event("alloc", A, 7), event("free_requested", A, 7), event("alloc", B, 9),
    }, { waiting, held(B, 9) })))
  end)

  it("gives its final state if it has no frees, or no allocations", function()
    for actions, reason in pairs {
      ["free_requested free_completed"] = "its frees were not recorded",
      ["alloc"] = "its allocations were not recorded",
      ["alloc free_completed"] = "its allocations were not recorded",
      ["alloc free_requested free_completed"] = "its allocations were not recorded",
    } do
      local result = skipping(actions)
      assert_no_peak(result, reason, 100 * MIB)
      assert.equal(300 * MIB, result.incomplete.reserved_bytes)
    end
    assert_no_peak(skipping "alloc segment_alloc", "allocations were not recorded", 100 * MIB)
  end)

  it("has its peak, but not what PyTorch reserved, without some segment events", function()
    for _, actions in ipairs { "segment_alloc", "segment_free", "segment_alloc segment_free" } do
      local result = skipping(actions)
      assert.equal(300 * MIB, result.peak_live_bytes)
      assert.is_nil(result.recorded_peak_reserved_bytes)
      assert.matches("Segment events are missing", result.notes[1])
    end
  end)
end)
