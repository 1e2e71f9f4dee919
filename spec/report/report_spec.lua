local gpumem = require "gpumem"
local helpers = require "spec.support.trace_helpers"
local pickle = require "spec.support.trace_pickle"
local report = require "gpumem.report"
local reports = require "spec.report.support"
local sources = require "gpumem.report.sources"
local support = require "spec.support"
local trace = require "gpumem.trace"

local MiB = 1 << 20

local function highest(steps)
  local most = 0
  for _, step in ipairs(steps) do
    most = math.max(most, step[2])
  end
  return most
end

describe("a report of records", function()
  it("has each block's lifetime, size, stream, tag and address", function()
    local memory, sink = reports.logged()
    local first = memory:allocate(3 * MiB, nil, "a")
    local second <close> = memory:allocate(100, nil, "b\0\255")
    first:free()
    for _, source in ipairs { sink, sink:snapshot() } do
      local packed = reports.unpack(reports.write(source))
      assert.same({
        { from = 1, to = 3, bytes = 3 * MiB, stream = 0, tag = "a" },
        { from = 2, to = 4, bytes = 100, stream = 0, tag = "b\0\255" },
      }, packed.blocks)
      assert.same({ first.ptr, second.ptr }, packed.layouts[1].addresses)
    end
  end)

  it("follows the reserved bytes of a sink's resources, through a trim", function()
    local memory, sink = reports.logged()
    memory:allocate(5 * MiB):free()
    memory:trim()
    local other = gpumem.resource.logging(gpumem.resource.direct(gpumem.simulator()), sink)
    local small = memory:allocate(1)
    local beside = other:allocate(2 * MiB)
    local both = 2 * MiB + other:stats().reserved_bytes
    beside:free()
    small:free()
    assert.same({ { 1, 6 * MiB }, { 3, 2 * MiB }, { 4, both }, { 5, 2 * MiB } },
      reports.unpack(reports.write(sink)).layouts[1].reserved)
    assert.same({}, reports.unpack(reports.write(sink:snapshot())).layouts[1].reserved)
  end)

  it("lists failed operations where they happened, once under nested loggers", function()
    local inner, sink = reports.logged("1MiB")
    local memory = gpumem.resource.logging(inner, sink)
    local block = memory:allocate(1000, nil, "twice")
    memory:try_allocate("2MiB", nil, "greedy")
    block:free()
    block:free()
    assert.same({
      { moment = 1, title = "OutOfBudget: a request of 2 MiB for greedy" },
      { moment = 2, title = "UseAfterFree: a free of 1000 B for twice" },
    }, reports.facts(reports.write(sink)).refusals)
  end)

  it("keeps the first failures and the last, and counts the rest", function()
    local memory, sink = reports.logged(1)
    for bytes = 2, 1011 do
      memory:try_allocate(bytes)
    end
    local facts = reports.facts(reports.write(sink))
    assert.same({ 1000, "OutOfBudget: a request of 1011 B" },
      { #facts.refusals, facts.refusals[1000].title })
    assert.equal("Left out 10 failed operations before the last.", facts.notes[1])
  end)

  it("says so when there are none", function()
    for _, source in ipairs { {}, gpumem.sink.memory() } do
      assert.matches("Nothing was allocated", reports.facts(reports.write(source)).notes[1])
    end
  end)

  it("refuses records that contradict each other", function()
    local record = { action = "allocate", ptr = 256, bytes = 1 }
    assert.matches("line 2: address 0x100 is allocated while it is live",
      support.fails("Corrupt", report.write(support.temp_path(), { record, record })))
  end)
end)

describe("a report of a trace", function()
  local event = pickle.event

  it("has PyTorch's addresses, without the unused ranges, and what it reserved", function()
    local far = 0x7f0000000000
    local path = reports.write(helpers.load(pickle.snapshot({
      event("segment_alloc", 0x1000, 4096), event("alloc", 0x1000, 100),
      event("alloc", 0x1200, 100), event("segment_alloc", far, 8192), event("alloc", far, 50),
      event("oom", 0, 1 << 30, { device_free = 0 }),
    }, { pickle.segment(0x1000, 4096, {}), pickle.segment(far, 8192, {}) })))
    local packed = reports.unpack(path)
    assert.same({ {
      addresses = { 0x1000, 0x1200, far, false },
      regions = { { 0x1000, 0x200 + 100 }, { far, 50 } },
      reserved = { { 0, 4096 }, { 2, 12288 } },
    } }, packed.layouts)
    local failure = reports.facts(path).failures[1]
    assert.same({ 3, "The recorded job ran out of memory on a request of 1 GiB" },
      { failure.moment, failure.title })
  end)

  it("gets addresses from the pool if it has none, or only names, and says so", function()
    for _, text in ipairs {
      "id,lower,upper,size\na,0,2,4096\nb,1,3,4096\n",
      "action,ptr,bytes\nallocate,1,4096\nallocate,2,4096\n",
    } do
      local path = reports.write(helpers.load(text))
      local recorded, placed = table.unpack(reports.unpack(path).layouts)
      assert.same({}, recorded.addresses)
      assert.equal(4096, math.abs(placed.addresses[2] - placed.addresses[1]))
      assert.matches("no real addresses", reports.facts(path).notes[1])
    end
  end)

  it("of too many blocks keeps the peak whole, and the highest live bytes", function()
    local most = sources.most_blocks
    finally(function() sources.most_blocks = most end)
    sources.most_blocks = 400
    local loaded = assert(trace.load(reports.SAMPLE))
    local result = trace.replay(loaded, helpers.pool())
    local path = reports.write(result)
    local packed = reports.unpack(path)
    assert.equal(400, #packed.blocks)
    assert.is_true(#packed.live < packed.events / 10)
    assert.equal(result.peak_live_bytes, highest(packed.live))
    assert.equal(result.peak_reserved_bytes, highest(packed.layouts[2].reserved))
    local held = 0
    for _, block in ipairs(packed.blocks) do
      held = held + (block.from <= 1673 and 1673 < block.to and block.bytes or 0)
    end
    assert.equal(result.peak_live_bytes, held)
    assert.matches("400 of 1,290 blocks", reports.facts(path).notes[1])
  end)
end)

describe("a report of a replay", function()
  local LOG = "action,ptr,bytes,tag\nallocate,1,3145728,a\nallocate,2,3145728,b\n"

  it("shows where it stopped, after its trace and resource are closed", function()
    local loaded, pool = helpers.load(LOG), helpers.pool("4MiB")
    local result = trace.replay(loaded, pool)
    loaded:close()
    pool:close()
    collectgarbage()
    local path = reports.write(result)
    local facts, layout = reports.facts(path), reports.unpack(path).layouts[2]
    assert.same({ passed = false, text = "Does not fit in 4 MiB" }, facts.verdict)
    assert.equal("The replay stopped on OutOfMemory: a request of 3 MiB for b",
      facts.failures[1].title)
    assert.same({ 1, { { 1, 4 * MiB } }, false },
      { facts.failures[1].moment, layout.reserved, layout.addresses[2] })
    assert.is_nil(reports.tiles(path)["Reserved by gpumem's pool"])
  end)

  it("claims no peak, saving or fit for an incomplete history", function()
    local path = reports.write(helpers.replay(pickle.snapshot({},
      { pickle.segment(4096, 700 * MiB, { pickle.block(4096, 99 * MiB) }) })))
    local facts = reports.facts(path)
    assert.same({ { text = "Incomplete history" }, true }, { facts.verdict, facts.incomplete })
    assert.same({ Allocations = "1", ["Peak live"] = "Not known",
      ["Reserved by PyTorch"] = "700 MiB" }, reports.tiles(path))
    assert.is_nil(facts.layouts[2].reserved_name)
    assert.matches("max_entries", facts.failures[1].message)
  end)

  it("claims no fit for the driver's allocators", function()
    local direct = gpumem.resource.direct(gpumem.simulator())
    local path = reports.write(trace.replay(helpers.load(LOG), direct))
    assert.same({ text = "Completed" }, reports.facts(path).verdict)
    assert.is_nil(reports.tiles(path)["Reserved by gpumem's direct"])
  end)

  it("names private pools, and a refusal that the job survived", function()
    local path = reports.write(helpers.replay(pickle.snapshot(
      { pickle.event("segment_alloc", 1 << 30, 4 * MiB), pickle.event("oom", nil, 1 << 30),
        pickle.event("alloc", 4096, MiB) },
      { pickle.segment(1 << 30, 4 * MiB, {}, { segment_pool_id = { 0, 1 } }) })))
    local facts = reports.facts(path)
    assert.equal("4 MiB", reports.tiles(path)["In private pools"])
    assert.matches("4 MiB in pool (0, 1)", facts.notes[1], 1, true)
    assert.matches("1 GiB, and went on", facts.failures[1].title)
  end)

  it("needs the result itself", function()
    support.raises("not a copy", report.write, support.temp_path(), { completed = true })
  end)

  it("comes from --report, whether or not the trace fits", function()
    for memory, status in pairs { ["80GiB"] = 0, ["1GiB"] = 1 } do
      local path = support.temp_path("new") .. "/folder/report.html"
      local run = support.cli("replay", reports.SAMPLE, "--memory", memory, "--fit", "--json",
        "--report", path)
      assert.same({ status, "" }, { run.status, run.stderr })
      assert.equal(path, gpumem._internal.json.decode(run.stdout).report)
      assert.equal("distilgpt2_train.csv", reports.facts(path).title)
      assert.equal("2.25 GiB", reports.tiles(path)["Smallest card that fits"])
    end
  end)

  it("is refused at once if it cannot be written, or would replace the trace", function()
    local log = support.temp_file("log.csv", LOG)
    for path, why in pairs { [log] = "would replace", [log .. "/x.html"] = "--report: Io" } do
      local run = support.cli("replay", log, "--report", path)
      assert.same({ 2, "" }, { run.status, run.stdout })
      assert.matches(why, run.stderr, 1, true)
    end
    assert.equal(LOG, support.read_file(log))
  end)
end)

describe("report.write", function()
  it("lets no text become markup, and names no other file", function()
    local memory, sink = reports.logged(10)
    local _ <close> = memory:allocate(1, nil, reports.MARKUP)
    memory:try_allocate(100, nil, reports.MARKUP)
    local path = reports.write(sink, {
      title = reports.MARKUP .. "\255é",
      findings = { { kind = "Race", message = reports.MARKUP, tag = reports.MARKUP } },
      assertions = { { name = reports.MARKUP, value = 0 / 0, max_value = 1, passed = false } },
    })
    local html = support.read_file(path)
    assert.truthy(utf8.len(html))
    assert.equal(3, select(2, html:gsub("</script", "")))
    for _, forbidden in ipairs { "<img", "<!--", "<link", "http:", "https:", "url(" } do
      assert.not_matches(forbidden, html, 1, true)
    end
    assert.equal(reports.MARKUP .. "\\xffé", reports.facts(path).title)
  end)

  it("leaves the old file, and no other, if the new one cannot be finished", function()
    local folder = support.temp_path("folder")
    local path = folder .. "/report.html"
    assert(report.write(path, {}))
    local before = support.read_file(path)
    local run = support.lua(([[print(select(3, require("gpumem.report").write(%q, {},
      { title = "new" })))]]):format(path), "ulimit -f 8;")
    assert.equal("Io\n", run.stdout)
    assert.equal(before, support.read_file(path))
    assert.equal("report.html\n", support.shell("ls -A " .. support.quote(folder)).stdout)
  end)

  it("raises on misuse, and writes nothing", function()
    local path, closed = support.temp_path(), helpers.load("id,lower,upper,size\na,0,1,1\n")
    closed:close()
    for text, arguments in pairs {
      ["cannot report 'job.csv'"] = { "job.csv" },
      ["cannot report a table"] = { { some = "thing" } },
      ["closed"] = { closed },
      ["a null sink keeps no records"] = { gpumem.sink.null() },
      ["record 1 is a number"] = { { 7 } },
      ["action of record 1"] = { { { action = "free" } } },
      ["result of record 1"] = { { { action = "allocate", result = "Fine" } } },
      ["tag must be a string"] = { { { action = "allocate", tag = 1 } } },
      ["argument #4"] = { {}, {}, "more" },
      ["the options must be"] = { {}, false },
      ["unknown option 'titel'"] = { {}, { titel = "" } },
      ["assertions[1].name must"] = { {}, { assertions = { { max_value = 1, passed = true } } } },
    } do
      support.raises(text, report.write, path, table.unpack(arguments))
    end
    assert.is_nil(io.open(path))
  end)
end)
