local fit = require "gpumem.cli.replay.fit"
local gpumem = require "gpumem"
local helpers = require "spec.support.trace_helpers"
local pickle = require "spec.support.trace_pickle"
local support = require "spec.support"
local trace = require "gpumem.trace"

local MIB = 1 << 20
local SAMPLE = "examples/traces/distilgpt2_train.csv"

local function json(status, ...)
  local child = support.cli("replay", "--json", ...)
  assert.equal(status, child.status, child.stderr)
  return gpumem._internal.json.decode(child.stdout)
end

local function says(child, ...)
  for _, phrase in ipairs { ... } do
    assert.matches(phrase, child.stdout, 1, true)
  end
end

--- PyTorch holds 60 MiB live in 100 MiB, the device has 2 MiB more, and `bytes` are refused.
local function killed_job(bytes)
  local function at(line, name)
    return { pickle.frame("/job/train.py", line, name) }
  end
  return support.temp_file("oom.pickle", pickle.snapshot({
    pickle.event("alloc", 4096, 60 * MIB, { frames = at(10, "load") }),
    pickle.event("oom", nil, bytes, { device_free = 2 * MIB, frames = at(20, "step") }),
  }, { pickle.segment(4096, 100 * MIB, { pickle.block(4096, 60 * MIB) }) }))
end

describe("gpumem replay", function()
  it("prints as JSON what trace.replay returns", function()
    assert.same(trace.replay(assert(trace.load(SAMPLE)), helpers.pool()), json(0, SAMPLE))
  end)

  it("tells the peak, its holders and the waste", function()
    local child = support.cli("replay", SAMPLE)
    assert.same({ 0, "" }, { child.status, child.stderr })
    says(child, "1,290 allocations on 1 stream", "Peak: 2.24 GiB live", "AdamW state", "It fits",
      "more than was live")
  end)

  it("finds a card that fits, where a page less does not", function()
    local result = json(0, SAMPLE, "--fit")
    local smallest = result.smallest_memory_bytes
    assert.is_true(smallest <= result.peak_live_bytes * 1.02)
    assert.is_true(json(0, SAMPLE, "--memory", tostring(smallest)).completed)
    assert.is_false(json(1, SAMPLE, "--memory", tostring(smallest - 2 * MIB)).completed)
  end)

  it("finds a card larger than the one that the trace did not fit", function()
    local path = support.temp_file("large.csv", ("lower,upper,size\n0,1,%d\n"):format(100 << 30))
    assert.equal(100 << 30, json(1, path, "--fit").smallest_memory_bytes)
  end)

  it("says so when no card fits", function()
    local path = support.temp_file("absurd.csv", ("lower,upper,size\n0,1,%d\n"):format(1 << 62))
    local child = support.cli("replay", path, "--fit")
    assert.equal(1, child.status)
    says(child, "Found no card that fits", "It does not fit")
  end)

  it("exits 1 and explains when the trace does not fit", function()
    local child = support.cli("replay", SAMPLE, "--memory", "1GiB")
    assert.equal(1, child.status)
    says(child, "simulated card of 1 GiB", "It does not fit", "OutOfMemory", "was live, held by",
      "Fragmentation was not to blame")
  end)

  it("keeps PyTorch's out-of-memory apart from our verdict, and qualifies the fit", function()
    local child = support.cli("replay", killed_job(30 * MIB), "--fit", "--resource", "pool")
    assert.equal(0, child.status)
    says(child, "counting a request that was refused", "--memory 90MiB", "lower bound",
      "CUDA context")
    local theirs, ours = child.stdout:match "As recorded, by PyTorch:(.*)Replayed through(.*)"
    says({ stdout = theirs }, "reserved up to 100 MiB, 40 MiB", "30 MiB for train.py:20 step",
      "train.py:10 load", "Fragmentation or rounding was to blame")
    says({ stdout = ours }, "It gets past the request that failed")
    says(support.cli("replay", killed_job(50 * MIB)), "not to blame", "8 MiB more than 102 MiB")
  end)

  it("does not guess why RMM ran out of memory", function()
    says(support.cli("replay", helpers.fixture "rmm.csv", "--fit"), "by RMM", "request of 64 GiB",
      "cannot tell", "The refused request is not counted")
  end)

  for _, resource in ipairs { "pool", "async", "direct" } do
    it("replays through " .. resource .. ", with --memory as a limit off the simulator", function()
      local path = helpers.fixture "intervals.csv"
      assert.is_true(json(0, path, "--resource", resource, "--device", "cpu").completed)
      local result = json(1, path, "--resource", resource, "--device", "cpu", "--memory", "6MiB")
      assert.same({ 6 * MIB, "buffer hidden" }, { result.capacity_bytes, result.failure.tag })
    end)
  end

  it("neither sizes a card for the driver's allocators, nor says that they fit", function()
    for _, resource in ipairs { "async", "direct" } do
      assert.matches("--fit needs --resource pool",
        json(2, SAMPLE, "--resource", resource, "--fit").error, 1, true)
      local child = support.cli("replay", SAMPLE, "--resource", resource)
      says(child, "It completes", "Only a GPU shows")
      assert.not_matches("It fits", child.stdout)
    end
  end)

  it("does not size the card for a request that the job did without", function()
    local path = support.temp_file("caught.pickle", pickle.snapshot {
      pickle.event("oom", nil, 100 << 30), pickle.event("alloc", 4096, 60 * MIB) })
    local child = support.cli("replay", path, "--fit", "--resource", "pool")
    assert.equal(0, child.status)
    says(child, "Peak: 60 MiB live,", "100 GiB, and went on", "--memory 60MiB", "is not counted")
    assert.not_matches("lower bound", child.stdout)
  end)

  it("gives no peak, saving or card for an incomplete history, and says how to record", function()
    local path = support.temp_file("one.pickle", pickle.snapshot(
      { pickle.event("free_completed", 1 << 30, 512) },
      { pickle.segment(4096, 700 * MIB, { pickle.block(4096, 99 * MIB) }) }))
    local child = support.cli("replay", path, "--fit")
    says(child, "not its peak", "single event", "max_entries", "At least 99 MiB was live",
      "reserved at least 700 MiB", "Which card would do is not known")
    for _, claim in ipairs { "Peak:", "It fits", "more than was live", "Smallest card" } do
      assert.not_matches(claim, child.stdout, 1, true)
    end
    local result = json(0, path, "--fit")
    assert.same({ 100 * MIB }, { result.incomplete.memory_bytes, result.smallest_memory_bytes })
  end)

  it("names private pools, and counts them in the card", function()
    local path = support.temp_file("graph.pickle", pickle.snapshot({
      pickle.event("segment_alloc", 1 << 30, 40 * MIB), pickle.event("alloc", 4096, 20 * MIB),
    }, { pickle.segment(1 << 30, 40 * MIB, {}, { segment_pool_id = { 0, 3 } }) }))
    local function replay(...)
      return support.cli("replay", path, "--resource", "pool", ...)
    end
    says(replay("--fit"), "CUDA graphs", "40 MiB in pool (0, 3)", "--memory 60MiB")
    says(replay("--memory", "50MiB"), "40 MiB idle in private pools = 60 MiB")
    says(replay("--memory", "30MiB"), "A segment, 40 MiB for private pools")
  end)

  it("lets no name, tag or frame steer the terminal, whatever the outcome", function()
    local codes = "\27[2J\r\u{9B}\127"
    local frames = { pickle.frame("/job/" .. codes .. ".py", 1, codes) }
    local job = support.temp_file(codes, pickle.snapshot {
      pickle.event("alloc", 1, 3 * MIB, { frames = frames }),
      pickle.event("oom", nil, 3 * MIB, { frames = frames }),
    })
    local shown = 0
    for _, arguments in ipairs {
      { job, "--report", support.temp_path(codes .. ".html") },
      { job, "--json" },
      { job, "--memory", "2MiB", "--device", "cpu", "--resource", "direct" },
      { job, "--report", job },
      { job, "--device", codes },
      { job .. ".absent" },
      { support.temp_file("bad.csv", ('action,ptr,bytes\n"%s",1,1\n'):format(codes)) },
    } do
      local child = support.cli("replay", table.unpack(arguments))
      local output = child.stdout .. child.stderr
      assert.not_matches("[\27\r\x9B\127]", output)
      shown = shown + (output:find("[2J", 1, true) and 1 or 0)
    end
    assert.equal(7, shown)
  end)

  it("sends no control character of a tag to the terminal", function()
    local log = 'action,ptr,bytes,tag\nallocate,1,5,"\27[2J\n\xFF"\n'
    local path = support.temp_file("tags.csv", log)
    says(support.cli("replay", path), [[\x1b[2J\x0a\xff]])
    assert.equal(1, #json(0, path).peak_holders)
  end)

  it("reads a pipe", function()
    local replay = support.command(support.interpreter, support.prefix .. "/bin/gpumem", "replay")
    local child = support.shell(("cat %s | %s - --json"):format(SAMPLE, replay))
    assert.same(json(0, SAMPLE), gpumem._internal.json.decode(child.stdout))
  end)

  it("exits 2 on bad usage or input, with the cause on standard error", function()
    local cut = support.temp_file("cut.csv", "id,lower,upper,size\n1,2")
    local cases = {
      [cut .. ": line 2"] = { cut },
      ["No such file"] = { support.temp_path "absent" },
      ["--memory"] = { SAMPLE, "--memory", "lots" },
      ["more than 0"] = { SAMPLE, "--memory", "0" },
      ["--gpu"] = { SAMPLE, "--gpu", "1.5" },
      ["no GPU 3"] = { SAMPLE, "--gpu", "3" },
      ["--resource"] = { SAMPLE, "--resource", "arena" },
      ["abacus"] = { SAMPLE, "--device", "abacus" },
    }
    for phrase, arguments in pairs(cases) do
      local child = support.cli("replay", table.unpack(arguments))
      assert.same({ 2, "" }, { child.status, child.stdout })
      assert.matches(phrase, child.stderr, 1, true)
    end
  end)
end)

describe("the search for the smallest card", function()
  it("finds any threshold in few tries", function()
    for _, pages in ipairs { 500, 501, 502, 537, 9000 } do
      local tries = 0
      assert.equal(pages * fit.STEP, fit.search(500 * fit.STEP - 1, function(bytes)
        tries = tries + 1
        return bytes >= pages * fit.STEP
      end))
      assert.is_true(tries <= 2 * math.log(pages - 499, 2) + 3)
    end
  end)

  it("stops at a failure that more memory would not cure", function()
    assert.same({ nil, "broken" }, { fit.search(1, function()
      return nil, "broken"
    end) })
  end)
end)
