local helpers = require "spec.support.trace_helpers"
local support = require "spec.support"
local trace = require "gpumem.trace"

local function events_of(job)
  local events = {}
  for event in job:events() do
    events[#events + 1] = event
  end
  return events
end

local function allocation(fields)
  fields.action, fields.id, fields.bytes = "allocate", fields.id or 1, fields.bytes or 5
  return fields
end

describe("trace.new", function()
  it("gives back the events of another trace", function()
    local events = events_of(assert(trace.load(helpers.fixture "log_first_format.csv")))
    assert.same(events, events_of(assert(trace.new(events))))
  end)

  it("numbers blocks afresh, and fills in what is left out", function()
    local job = assert(trace.new { allocation { id = 70, bytes = "1KiB" },
      { action = "deallocate", id = 70 }, allocation { id = 70 } })
    assert.same({ action = "allocate", id = 2, bytes = 5, stream = 0, tag = "untagged" },
      events_of(job)[3])
    assert.equal(1024, trace.replay(job, helpers.pool()).peak_live_bytes)
    assert.is_true(trace.replay(assert(trace.new {}), helpers.pool()).completed)
  end)

  it("raises on a malformed event, and names it", function()
    for phrase, event in pairs {
      ["it must be a table"] = 5,
      ["action must be"] = { action = "free", id = 1 },
      ["id must be"] = allocation { id = 1.5 },
      ["bytes must be"] = allocation { bytes = 0 },
      ["stream must be"] = allocation { stream = "0" },
      ["tag must be"] = allocation { tag = 7 },
    } do
      support.raises("event 2: " .. phrase, trace.new, { allocation {}, event })
    end
    support.raises("list", trace.new, allocation {})
    support.raises("list", trace.new)
  end)

  it("refuses events that contradict each other", function()
    for phrase, event in pairs {
      ["block 1 is allocated while it is live"] = allocation {},
      ["block 2 is freed while it is not live"] = { action = "deallocate", id = 2 },
      ["a size of"] = allocation { id = 2, bytes = math.maxinteger },
    } do
      local message = support.fails("Corrupt", trace.new { allocation {}, event })
      assert.matches("event 2: " .. phrase, message)
    end
  end)
end)
