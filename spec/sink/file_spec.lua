local gpumem = require "gpumem"
local support = require "spec.support"
local trace = require "gpumem.trace"

local R, S, fails = gpumem.resource, gpumem.sink, support.fails

local TAGS = {
  "plain", "", "a,b", 'say "hi"', "two\nlines", "cr\r\nlf", "semi;colon", " padded ", "\ttab",
  "=1+1", "+1", "-1", "@SUM(A1)", "'quoted", "'=both", "back\\slash", "ünï€😀", "nul\0byte",
  "\xFF\xFEnot utf-8", ("long"):rep(30000),
}

local function logged(sink)
  return R.logging(R.pool(gpumem.simulator()), assert(sink))
end

local function lines_of(path)
  return select(2, support.read_file(path):gsub("\n", ""))
end

for format, header_lines in pairs { csv = 1, jsonl = 0 } do
  describe("a " .. format .. " sink", function()
    local path

    before_each(function()
      path = support.temp_path("log." .. format)
    end)

    it("gives every tag back through trace.load", function()
      local sink <close> = S[format](path)
      local memory <close> = logged(sink)
      for _, tag in ipairs(TAGS) do
        assert(memory:allocate(1, nil, tag):free())
      end
      assert.is_true(sink:flush())
      local seen = {}
      for event in assert(trace.load(path)):events() do
        seen[#seen + 1] = event.action == "allocate" and event.tag or nil
      end
      assert.same(TAGS, seen)
    end)

    it("does not make a refusal that a retry cured look like running out of memory", function()
      local sink = S[format](path)
      local memory = R.logging(R.pool(gpumem.simulator(), { limit = "8MiB" }), sink)
      collectgarbage("stop")
      finally(function() collectgarbage("restart") end)
      for _ = 1, 3 do
        assert(memory:allocate("8MiB"))
      end
      assert(sink:flush())
      local result = trace.replay(assert(trace.load(path)), R.pool(gpumem.simulator()))
      assert.same({ 2, 3 }, { memory:stats().failures, result.allocations })
      assert.is_nil(result.recorded_oom)
    end)

    it("is flushed at close, and goes on for the resource that holds it", function()
      local sink = S[format](path)
      local memory = logged(sink)
      local block = assert(memory:allocate(1))
      assert.is_true(sink:close())
      assert.equal(header_lines + 1, lines_of(path))
      assert(block:free() and memory:close())
      assert.equal(header_lines + 2, lines_of(path))
    end)

    it("has a failure and all before it in the file when the call returns", function()
      local memory <close> = logged(S[format](path))
      local block = assert(memory:allocate(1))
      fails("OutOfMemory", memory:try_allocate("1TiB"))
      assert.equal(header_lines + 2, lines_of(path))
      assert(block:free())
      fails("UseAfterFree", block:free())
      assert.equal(header_lines + 4, lines_of(path))
    end)

    it("is flushed at an exit that runs no finalizer", function()
      local run = support.lua(([[
        local gpumem = require "gpumem"
        local R = gpumem.resource
        KEPT = R.logging(R.pool(gpumem.simulator()), gpumem.sink.%s(%q)):allocate(1)
        os.exit(0)
      ]]):format(format, path))
      assert.same({ 0, header_lines + 1 }, { run.status, lines_of(path) })
    end)

    it("on a full disk drops records, says why, and fails no allocation", function()
      local sink = S[format]("/dev/full")
      local one, two = logged(sink), logged(sink)
      for _ = 1, 1000 do
        assert(one:allocate(1):free())
      end
      assert(two:reap_pending())
      assert.same({ 2000, "Io: cannot write /dev/full: No space left on device" },
        { one:dropped_records() })
      assert.same({ 1, 1000 }, { two:dropped_records(), one:stats().allocations })
      assert.matches("No space left", fails("Io", sink:flush()))
    end)

    it("leaves only whole lines when the disk fills up midway", function()
      local run = support.lua(([[
        local gpumem = require "gpumem"
        local R = gpumem.resource
        local memory = R.logging(R.pool(gpumem.simulator()), gpumem.sink.%s(%q))
        for _ = 1, 3000 do assert(memory:allocate(1):free()) end
        print((memory:dropped_records()))
      ]]):format(format, path), "ulimit -f 200;")
      local dropped = assert(tonumber(run.stdout), run.stderr)
      assert.is_true(dropped > 0 and dropped < 6000)
      assert.equal(header_lines + 6000 - dropped, lines_of(path))
      assert.equal("\n", support.read_file(path):sub(-1))
    end)

    it("survives a reader that goes away", function()
      local run = support.lua(([[
        local gpumem = require "gpumem"
        local R = gpumem.resource
        local memory = R.logging(R.pool(gpumem.simulator()), gpumem.sink.%s(%q))
        for _ = 1, 20000 do assert(memory:reap_pending()) end
        print(select(2, memory:dropped_records()))
      ]]):format(format, path), ("mkfifo %s; head -c 1 %s >/dev/null &"):format(path, path))
      assert.equal(0, run.status)
      assert.matches("Broken pipe", run.stdout)
    end)

    it("says why it cannot be created", function()
      assert.matches("cannot create .*No such file", fails("Io", S[format](path .. "/below")))
      support.raises("zero byte", S[format], "a\0b")
    end)
  end)
end

describe("the text of a log", function()
  local function text_of(format, tag)
    local path = support.temp_path()
    local sink = S[format](path)
    local memory = R.logging(R.budget(R.direct(gpumem.simulator()), 10), sink)
    assert(memory:allocate(7, nil, tag):free() and memory:reap_pending())
    fails("OutOfBudget", memory:try_allocate(11))
    assert(sink:close())
    return support.read_file(path)
  end

  it("is CSV whose tags a spreadsheet shows as text", function()
    assert.equal(table.concat({
      "order_counter,timestamp_nanos,thread_id,action,device_ordinal,stream_id,ptr,bytes,"
      .. "generation,tag,result,message,collected",
      [[allocate,0,0,0x2000000000000,7,G,"'=A1,""x""",Ok,,false]],
      [[deallocate,0,0,0x2000000000000,7,G,"'=A1,""x""",Ok,,false]],
      "reap_pending,0,,,,,,Ok,,false",
      [[allocate,0,0,,11,,untagged,OutOfBudget,"OutOfBudget: 11 B asked, 10 B of 10 B left",false]],
      "",
    }, "\n"), (text_of("csv", '=A1,"x"'):gsub("\n%d+,%d+,%d+,", "\n"):gsub(",7,%d+,", ",7,G,")))
  end)

  it("is JSON with the fields of the record", function()
    local records = {}
    for line in text_of("jsonl", "a\n\"b\""):gmatch("[^\n]+") do
      records[#records + 1] = assert(require("dkjson").decode(line))
    end
    assert.same({ "allocate", 1 << 49, 7, 'a\n"b"' },
      { records[1].action, records[1].ptr, records[1].bytes, records[1].tag })
    assert.same({ "reap_pending" }, { records[3].action, records[3].bytes, records[3].stream_id })
    assert.same({ "OutOfBudget" }, { records[4].result, records[4].ptr, records[4].generation })
  end)
end)
