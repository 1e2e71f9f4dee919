local helpers = require "spec.support.trace_helpers"
local support = require "spec.support"

local INTERVALS = "id,lower,upper,size\n"
local RMM = "Thread,Time,Action,Pointer,Size,Stream\n"

local function rmm(...)
  local text = RMM
  for _, row in ipairs { ... } do
    text = text .. "1,12:00:00.000000," .. row .. "\n"
  end
  return text
end

describe("an interval file", function()
  it("frees before it allocates at one time, and names each buffer by its id", function()
    assert.same({
      { action = "allocate", id = 1, bytes = 10, stream = 0, tag = "buffer a" },
      { action = "deallocate", id = 1, bytes = 10, stream = 0, tag = "buffer a" },
      { action = "allocate", id = 2, bytes = 20, stream = 0, tag = "buffer b" },
      { action = "deallocate", id = 2, bytes = 20, stream = 0, tag = "buffer b" },
    }, helpers.events(INTERVALS .. "b,5,9,20\na,-3,5,10\n"))
  end)

  it("notes buffers with no size, no lifetime or a used id", function()
    local text = INTERVALS .. "a,0,1,0\nb,1,1,5\nc,0,1,7\nc,0,1,8\n"
    assert.equal("+7 +8 -7 -8", helpers.outline(text))
    assert.same({
      "Skipped 1 request for 0 bytes.",
      "Skipped 1 buffer whose lower and upper are equal.",
      "Kept 1 buffer with the id of an earlier one.",
    }, helpers.replay(text).notes)
  end)

  it("with MiniMalloc's older header has buffers that are live at their end", function()
    for _, names in ipairs { "buffer_id,start,end", "buffer,begin,end", "id,lower,end" } do
      local text = names .. ",size\na,0,2,10\nb,2,2,20\nc,3,4,30\n"
      assert.equal("+10 +20 -10 -20 +30 -30", helpers.outline(text))
      assert.equal("buffer a", helpers.events(text)[1].tag)
    end
    helpers.refuses("buffer_id,start,end,size\na,5,3,1\n", "Corrupt", "end 3 is below start 5")
    helpers.refuses("start,end,size\n0,4096,4096\n", "Corrupt", "needs a column named buffer_id")
  end)

  it("prefers lower and upper to other columns named start and end", function()
    assert.equal("+5 -5 +6 -6",
      helpers.outline "id,start,end,lower,upper,size\na,x,y,0,1,5\nb,x,y,1,2,6\n")
  end)

  it("says that it ignores gaps", function()
    assert.matches("Ignored the gaps of 1 buffer",
      helpers.notes "id,lower,upper,size,gaps\na,0,9,5,2-4\nb,0,9,5,\n")
  end)

  it("does not take a spreadsheet's row of totals for a buffer", function()
    local text = INTERVALS .. "a,0,1,5\nb,0,2,6\nTotal,0,3,11\n"
    assert.equal("+5 +6 -5 -6", helpers.outline(text))
    assert.matches("row of totals", helpers.notes(text))
  end)

  it("warns when its last size may have been cut", function()
    assert.matches("size of 41 may lack digits", helpers.notes(INTERVALS .. "a,0,1,41"))
  end)

  it("is corrupt if a buffer ends before it starts", function()
    helpers.refuses(INTERVALS .. "a,0,1,5\nb,7,3,5\n", "Corrupt", "line 3", "upper 3 is below")
  end)

  it("is corrupt if its live bytes overflow", function()
    local huge = math.maxinteger // 2 + 1
    helpers.refuses(("%sa,0,2,%d\nb,1,2,%d\n"):format(INTERVALS, huge, huge), "Corrupt", "line 3")
  end)
end)

describe("an RMM log", function()
  local sample = support.read_file(helpers.fixture "rmm.csv")

  it("replays in the order of its rows, across midnight and reused addresses", function()
    assert.equal("+4194304 +1000 +8388608 -4194304 +2097152 -8388608 -1000",
      helpers.outline(sample))
    assert.equal(0x55d0c0de1230, helpers.events(sample)[2].stream)
  end)

  it("reports an allocate failure without replaying it", function()
    local result = helpers.replay(sample)
    assert.same({ "rmm", 4, 2 }, { result.format, result.allocations, result.streams })
    assert.same({
      bytes = 64 << 30,
      stream = 0x55d0c0de1230,
      tag = "untagged",
      count = 1,
      replayed = false,
      survived = true,
      live_bytes = 8389608,
      live_blocks = 2,
      holders = { { tag = "untagged", bytes = 8389608, blocks = 2 } },
    }, result.recorded_oom)
  end)

  it("has one stream 0x2 for each thread, and takes 0x1 for the default stream", function()
    local rows = { "7,t,allocate,0x10,1,0x2", "8,t,allocate,0x20,1,0x2", "7,t,allocate,0x30,1,2",
      "8,t,allocate,0x40,1,0x1", "7,t,allocate,0x50,1,0", "8,t,free,0x20,1,0x2" }
    local text, streams = RMM .. table.concat(rows, "\n") .. "\n", {}
    for position, event in ipairs(helpers.events(text)) do
      streams[position] = event.stream
    end
    assert.same({ 0x2, 0x102, 0x2, 0, 0, 0x102 }, streams)
    assert.same({ 3, {} }, { helpers.replay(text).streams, helpers.replay(text).notes })
  end)

  it("that is cut inside its last row gives the others, with a note", function()
    local whole, last = rmm "allocate,0x10,64,0x5500", "1,12:00:00.000000,allocate,0x50,128,0x5500"
    for length = 1, #last - #"5500" do
      -- A stream that is cut to 0 cannot be told from the default one.
      if length ~= #last - #"x5500" then
        assert.equal("+64", helpers.outline(whole .. last:sub(1, length)))
        assert.matches("line 3, where the log is cut", helpers.notes(whole .. last:sub(1, length)))
      end
    end
    assert.matches("stream of 0x55 may lack digits", helpers.notes(whole .. last:sub(1, -3)))
    assert.same(helpers.replay(whole .. last .. "\n"), helpers.replay(whole .. last))
  end)

  it("notes what real logs contain", function()
    local text = rmm("free,0x10,64,0", "allocate,(nil),0,0", "allocate,(nil),0,0",
      "free,(nil),0,0", "allocate,0x10,100,0x2", "free,0x10,256,0x3")
    assert.equal("+100 -100", helpers.outline(text))
    local notes = helpers.notes(text)
    assert.matches("2 requests for 0 bytes", notes)
    assert.matches("1 free of memory allocated before the log began", notes)
    assert.matches("1 free with another size", notes)
    assert.matches("Moved 1 free to the stream", notes)
  end)

  it("is corrupt where it contradicts itself", function()
    local allocate, free = "allocate,0xa0,8,0", "free,0xa0,8,0"
    helpers.refuses(rmm(allocate, allocate), "Corrupt", "line 3", "0xa0 is allocated while")
    helpers.refuses(rmm(allocate, free, free), "Corrupt", "line 4", "0xa0 is freed twice")
    helpers.refuses(rmm "realloc,0xa0,8,0", "Corrupt", "line 2", "realloc")
    helpers.refuses(rmm "allocate,0xzz,8,0", "Corrupt", "line 2", "0xzz")
  end)
end)

local function map_fields(text, change)
  return (text:gsub("[^,\n]+", change))
end

local function utf16(text, format)
  local parts = { string.pack(format, 0xFEFF) }
  for _, point in utf8.codes(text) do
    local above = point - 0x10000
    parts[#parts + 1] = above < 0 and string.pack(format, point)
      or string.pack(format .. format, 0xD800 + (above >> 10), 0xDC00 + (above & 0x3FF))
  end
  return table.concat(parts)
end

local function replacing(pattern, replacement, most)
  return function(text)
    return (text:gsub(pattern, replacement, most))
  end
end

local savings = {
  ["CRLF"] = replacing("\n", "\r\n"),
  ["CR"] = replacing("\n", "\r"),
  ["semicolons"] = replacing(",", ";"),
  ["tabs"] = replacing(",", "\t"),
  ["a space after each comma"] = replacing(",", ", "),
  ["blank rows"] = replacing("\n", "\n\n,,,\n \n"),
  ["an empty last column"] = replacing("\n", ",\n"),
  ["an unknown first column"] = replacing("([^\n]+)", "remark,%1"),
  ["the first column last"] = replacing("([^,\n]*),([^\n]*)", "%2,%1"),
  ["a header in capitals"] = replacing("[^\n]+", string.upper, 1),
  ["the header twice"] = replacing("[^\n]+\n", "%0%0", 1),
  ["a UTF-8 mark"] = replacing("^", "\u{FEFF}"),
  ["title lines"] = replacing("^", '"Run 7, size of the 12" model\n\n'),
  ["a sep line"] = replacing("^", "sep=,\n"),
  ["quoted fields"] = function(text)
    return map_fields(text, '"%0"')
  end,
  ["UTF-16, little-endian"] = function(text)
    return utf16(text, "<I2")
  end,
  ["UTF-16, big-endian"] = function(text)
    return utf16(text, ">I2")
  end,
}

describe("a table as people save it", function()
  local samples = {
    support.read_file(helpers.fixture "intervals.csv") .. "é€😀,4,5,6\n",
    support.read_file(helpers.fixture "rmm.csv"),
    "order_counter,action,ptr,bytes,tag\n2,deallocate,0x10,5,a b\n1,allocate,0x10,5,a b\n",
  }
  for name, save in pairs(savings) do
    it("reads the same with " .. name, function()
      for _, sample in ipairs(samples) do
        assert.same(helpers.events(sample), helpers.events(save(sample)))
        assert.same(helpers.replay(sample), helpers.replay(save(sample)))
      end
    end)
  end

  it("reads a number whose spelling has one meaning", function()
    local spellings = { "1048576.0", '"1,048,576"', "1.048.576", "1 048 576", "+1048576",
      "0x100000", "1\u{202F}048\u{202F}576", '"1.048.576,00"', " 1048576 ", "001048576",
      "1.048576000e+06", "1048.576E3" }
    for _, spelling in ipairs(spellings) do
      assert.equal(1 << 20, helpers.events(INTERVALS .. "a,0,1," .. spelling .. "\n")[1].bytes)
    end
  end)

  it("refuses any other number, with its line, its text and the reason", function()
    local reasons = {
      ["-5"] = "is negative",
      ["1.5"] = "is not a whole number",
      ["NaN"] = "is not a whole number",
      ["12 MiB"] = "is not a whole number",
      ["1_024"] = "is not a whole number",
      ["1e"] = "is not a whole number",
      ["0x-1"] = "is not a hexadecimal number",
      ["1,23,456"] = "is not a whole number",
      ["1.024"] = "could be a fraction or thousands",
      ["1,000"] = "could be a fraction or thousands",
      ["1,93E+07"] = "has an exponent",
      ["18446744073709551616"] = "is too large",
      [""] = "is empty",
    }
    for spelling, reason in pairs(reasons) do
      local text = "id;lower;upper;size\na;0;1;" .. spelling .. "\n"
      helpers.refuses(text, "Corrupt", ('line 2: size "%s" %s'):format(spelling, reason))
    end
  end)

  it("counts lines through titles, blank rows and quoted line breaks", function()
    local text = "Title\r\n\r\n" .. INTERVALS .. '"a\r\nb",0,1,5\n\nc,0,1,x\n'
    helpers.refuses(text, "Corrupt", "line 7")
  end)

  it("refuses a row of the wrong shape", function()
    helpers.refuses(INTERVALS .. "a,0,1,5\nb,0", "Corrupt", "line 3", "2 fields", "cut short")
    helpers.refuses(INTERVALS .. "a,0,1,1,024\n", "Corrupt", "line 2", "5 fields")
    helpers.refuses(INTERVALS .. '"a,0,1,5\nb,0,1,5\n', "Corrupt", "line 2", "never closed")
    helpers.refuses(INTERVALS .. '"a"b,0,1,5\n', "Corrupt", "line 2", "closing quote")
  end)

  it("says what is wrong with a header", function()
    helpers.refuses("id,lower,upper\n", "Corrupt", "line 1", "needs a column named size")
    helpers.refuses("size,lower,upper,Size\n", "Corrupt", "line 1", "two columns are named size")
  end)

  it("refuses broken UTF-16", function()
    helpers.refuses(utf16(INTERVALS, "<I2") .. "x", "Corrupt", "offset 42")
    helpers.refuses(utf16(INTERVALS, "<I2") .. "\0\xD8", "Corrupt", "offset 42")
  end)
end)
