local helpers = require "spec.support.trace_helpers"
local pickle = require "spec.support.trace_pickle"
local reports = require "spec.report.support"
local support = require "spec.support"

--- The nanoseconds from the first event to each.
local function times(contents)
  local moments = reports.unpack(reports.write(helpers.load(contents))).times
  return table.move(moments, 2, #moments - 1, 1, {})
end

describe("a report's times", function()
  it("come from a snapshot, whose early blocks take the first", function()
    assert.same({ 0, 0, 3000 }, times(pickle.snapshot {
      pickle.event("alloc", 512, 5, { time_us = 1798699521434690 }),
      pickle.event("free_completed", 1024, 5, { time_us = 1798699521434693 }),
    }))
  end)

  it("come from a profile", function()
    assert.same({ 0, 0, 0, 8250, 18000, 28000 },
      times(support.read_file(helpers.fixture "profiler.json")))
  end)

  it("come from an RMM log that passes midnight", function()
    assert.same({ 0, 1000, 1000, 61000002000 }, times "Time,Action,Pointer,Size\n\z
      23:59:59.999999,allocate,1,5\n00:00:00.000000,allocate,2,5\n\z
      23:59:59.999999,allocate,3,5\n00:01:01.000001,free,1,5\n")
  end)

  it("come from a log, never fall, and are left out if they are unreadable", function()
    local log = "timestamp_nanos,action,ptr,bytes\n%s,allocate,1,5\n%s,allocate,2,5\n\z
      %s,allocate,3,5\n"
    assert.same({ 0, 20, 20 }, times(log:format(10, 30, 20)))
    assert.same({}, times(log:format("1.79817E+18", "soon", "")))
    local record = '{"timestamp_nanos":%d,"action":"allocate","ptr":%d,"bytes":5}\n'
    assert.same({ 0, 7 }, times(record:format(1, 1) .. record:format(8, 2)))
  end)
end)
