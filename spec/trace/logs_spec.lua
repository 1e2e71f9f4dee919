local gpumem = require "gpumem"
local helpers = require "spec.support.trace_helpers"
local support = require "spec.support"

local R = gpumem.resource

--- Gives the text that `work(sink, pool)` leaves in a file sink.
local function record(format, work)
  local path = support.temp_path("log." .. format)
  local sink <close> = assert(gpumem.sink[format](path))
  local pool <close> = helpers.pool "64MiB"
  work(sink, pool)
  assert(sink:flush())
  return support.read_file(path)
end

for _, format in ipairs { "csv", "jsonl" } do
  describe("a " .. format .. " log", function()
    it("of the first release still loads", function()
      local text = support.read_file(helpers.fixture("log_first_format." .. format))
      assert.same({
        { action = "allocate", id = 1, bytes = 4194304, stream = 0, tag = "weights" },
        { action = "allocate", id = 2, bytes = 1000, stream = 1, tag = '=a,"b"\nc' },
        { action = "deallocate", id = 2, bytes = 1000, stream = 1, tag = '=a,"b"\nc' },
        { action = "allocate", id = 3, bytes = 2048, stream = 0, tag = "\xFF" },
        { action = "deallocate", id = 3, bytes = 2048, stream = 0, tag = "\xFF" },
      }, helpers.events(text))
      assert.equal("too large", helpers.replay(text).recorded_oom.tag)
    end)

    it("gives back every tag as it was", function()
      local tags = { "", " a ", "a,b;c", 'say "x"', "a\nb\r\nc\r", "=1+1", "'=1", "''", "'a", "-1",
        "@x", "\tx", "\rx", "é😀", "\xFF\xFE", "a\0b", ("long"):rep(50000) }
      local events = helpers.events(record(format, function(sink, pool)
        local memory = R.logging(pool, sink)
        for _, tag in ipairs(tags) do
          assert(memory:allocate(1, nil, tag)):free()
        end
      end))
      assert.equal(2 * #tags, #events)
      for position, tag in ipairs(tags) do
        assert.equal(tag, events[2 * position].tag)
      end
    end)

    it("counts a block once when nested loggers share the sink", function()
      local text = record(format, function(sink, pool)
        local memory = R.logging(R.logging(pool, sink), sink)
        local first = assert(memory:allocate(100))
        assert(memory:allocate(20)):free()
        support.fails("OutOfMemory", memory:try_allocate "1GiB")
        first:free()
      end)
      assert.equal("+100 +20 -20 -100", helpers.outline(text))
      assert.equal(1, helpers.replay(text).recorded_oom.count)
      assert.matches("2 nested logging resources", helpers.notes(text))
    end)

    it("takes the outer logger's sizes when a guard lies between two", function()
      local text = record(format, function(sink, pool)
        local memory = R.logging(R.guard(R.logging(pool, sink)), sink)
        assert(memory:allocate(100)):free()
        assert(memory:allocate(20)):free()
        assert(memory:trim())
      end)
      assert.equal("+100 -100 +20 -20", helpers.outline(text))
    end)

    it("skips refused requests and frees, and says so", function()
      local text = record(format, function(sink, pool)
        local memory = R.logging(R.budget(pool, 1000), sink)
        local block = assert(memory:allocate(600))
        support.fails("OutOfBudget", memory:try_allocate(600))
        support.fails("Driver", memory:allocate(0))
        assert(memory:deallocate(block))
        support.fails("UseAfterFree", memory:deallocate(block))
        assert(memory:reap_pending())
      end)
      assert.equal("+600 -600", helpers.outline(text))
      assert.is_nil(helpers.replay(text).recorded_oom)
      assert.same({
        "Skipped 2 requests refused for another reason than OutOfMemory.",
        "Skipped 1 free that the resource refused as UseAfterFree.",
      }, helpers.replay(text).notes)
    end)

    it("that is cut anywhere in its last record gives the others, with a note", function()
      local whole
      local text = record(format, function(sink, pool)
        local memory = R.logging(pool, sink)
        assert(memory:allocate(100)):free()
        whole = assert(memory:allocate(20, nil, 'é,"}\nx'))
      end)
      whole:free()
      local start = select(2, text:find "deallocate[^\n]*\n")
      local note = ("at line %d, where the log is cut short"):format(format == "csv" and 4 or 3)
      for length = start + 1, #text - 2 do
        assert.equal("+100 -100", helpers.outline(text:sub(1, length)))
        assert.matches(note, helpers.notes(text:sub(1, length)))
      end
      assert.same(helpers.replay(text), helpers.replay(text:sub(1, -2)))
    end)
  end)
end

describe("the records of a log", function()
  local function log(...)
    return "order_counter,action,device_ordinal,ptr,bytes,generation,result\n"
      .. table.concat({ ... }, "\n") .. "\n"
  end

  it("may be none", function()
    local result = helpers.replay(record("csv", function() end))
    assert.same({ true, 0, 0, {} },
      { result.completed, result.allocations, result.peak_live_bytes, result.peak_holders })
  end)

  it("are sorted by order_counter", function()
    local text = log("10,allocate,0,0x1,20,2,Ok", "9,deallocate,0,0x1,10,1,Ok",
      "2,allocate,0,0x1,10,1,Ok")
    assert.equal("+10 -10 +20", helpers.outline(text))
  end)

  it("are matched by generation, so an old block's free spares the address's owner", function()
    local text = log("1,allocate,0,0x1,10,7,Ok", "2,deallocate,0,0x1,10,3,Ok")
    assert.equal("+10", helpers.outline(text))
    assert.matches("1 free of memory allocated before the log began", helpers.notes(text))
  end)

  it("need only an action, a ptr and bytes", function()
    assert.same({
      { action = "allocate", id = 1, bytes = 10, stream = 0, tag = "untagged" },
      { action = "deallocate", id = 1, bytes = 10, stream = 0, tag = "untagged" },
    }, helpers.events "action,ptr,bytes\nallocate,0x1,10\ndeallocate,0x1,\n")
  end)

  it("free a block even when the free found damage", function()
    local text = log("1,allocate,0,0x1,10,1,Ok", "2,deallocate,0,0x1,10,1,OutOfBounds")
    assert.equal("+10 -10", helpers.outline(text))
  end)

  it("are those of the busiest GPU, or of the one asked for", function()
    local text = log("1,allocate,0,0x1,10,1,Ok", "2,allocate,3,0x1,20,2,Ok",
      "3,deallocate,3,0x1,20,2,Ok")
    assert.equal("+20 -20", helpers.outline(text))
    assert.equal("+10", helpers.outline(text, { gpu = 0 }))
    assert.equal("The file has GPUs 0, 3; this is GPU 3 alone.", helpers.notes(text))
  end)

  it("are corrupt where they contradict each other", function()
    local first = "1,allocate,0,0x1,10,1,Ok"
    local faults = {
      ["is allocated while it is live"] = "2,allocate,0,0x1,10,2,Ok",
      ["order_counter 1 is also that of line 2"] = "1,allocate,0,0x2,10,2,Ok",
      ["only some of the records have an order_counter"] = ",allocate,0,0x2,10,2,Ok",
      ["has no bytes"] = "2,allocate,0,0x2,,2,Ok",
      ["neither a ptr nor a generation"] = "2,deallocate,0,,10,,Ok",
      ['action "resize"'] = "2,resize,0,0x2,10,2,Ok",
      ['result "O"'] = "2,allocate,0,0x2,10,2,O",
    }
    for phrase, row in pairs(faults) do
      helpers.refuses(log(first, row), "Corrupt", "line 3", phrase)
    end
    helpers.refuses(log(first, "2,deallocate,0,0x1,10,1,Ok", "3,deallocate,0,0x1,10,1,Ok"),
      "Corrupt", "line 4", "the block of line 2 is freed twice")
  end)

  it("may end in a size or a result that is cut, if another program wrote them", function()
    local first = "action,ptr,bytes\nallocate,1,10\n"
    assert.matches("size of 2 may lack digits", helpers.notes(first .. "allocate,2,2"))
    assert.matches("line 3, where the log is cut", helpers.notes(first .. "allocate,2,"))
    assert.equal("+10 -10", helpers.outline(first .. "deallocate,1,"))
    assert.matches("line 2, where the log is cut",
      helpers.notes(log("1,allocate,0,,10,,OutOfMemory"):sub(1, -5)))
  end)

  it("are not taken to be cut where a row in the middle is broken", function()
    local header = "action,ptr,bytes,tag\n"
    helpers.refuses(header .. 'allocate,1,10,"a\nallocate,2,10,b', "Corrupt", "never closed")
    helpers.refuses(header .. "allocate,1\nallocate,2,10,b", "Corrupt", "line 2", "2 fields")
    local whole = '{"action":"allocate","ptr":1,"bytes":1}\n'
    helpers.refuses(whole .. '{"action":"all\n' .. whole, "Corrupt", "line 2")
    helpers.refuses(whole .. '{"action":,}', "Corrupt", "line 2")
  end)

  it("may have a data frame's nulls and floats in JSONL", function()
    local text = '\u{FEFF}\r\n{"action":"allocate","ptr":16.0,"bytes":"10","tag":null,"x":[]}\r\n'
    assert.equal("+10", helpers.outline(text))
  end)

  it("are corrupt where their JSON has the wrong values", function()
    local faults = {
      ['"bytes":-1'] = "bytes is negative",
      ['"bytes":1.5'] = "bytes is not a whole number",
      ['"bytes":1e30'] = "bytes is too large",
      ['"bytes":true'] = "bytes is not a number",
      ['"bytes":NaN'] = "not one whole JSON record",
      ['"bytes":1,"tag":5'] = "tag is not a string",
      ['"bytes":1,"tag_hex":"abc"'] = "is not pairs of hexadecimal digits",
    }
    for fields, phrase in pairs(faults) do
      local text = '\n{"action":"allocate","ptr":1,' .. fields .. "}\n"
      helpers.refuses(text, "Corrupt", "line 2", phrase)
    end
    helpers.refuses('{"events":[]}', "Corrupt", "line 1", "no gpumem record")
  end)
end)
