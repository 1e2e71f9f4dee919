local golden = require "gpumem.golden"
local gpumem = require "gpumem"
local support = require "spec.support"

local BASELINE = "spec/fixtures/golden/version1.json"

local function workload()
  local device, sink = support.device(), gpumem.sink.memory()
  local memory <close> = gpumem.resource.logging(
    gpumem.resource.budget(gpumem.resource.pool(device), "1MiB"), sink)
  local stream <close> = assert(device:stream())
  local weights <close> = assert(memory:allocate(4096, nil, "weights"))
  assert(memory:allocate(1024, stream, "scratch")):free()
  assert(not memory:try_allocate("2MiB", nil, "too much"))
  assert(memory:allocate(1024, stream, "\xFF")):free()
  assert(weights:free())
  assert(memory:reap_pending())
  return sink:snapshot()
end

describe("golden.compare", function()
  local update, stubbed

  before_each(function()
    local getenv = os.getenv
    update = nil
    stubbed = stub(os, "getenv", function(name)
      if name == "GPUMEM_UPDATE_GOLDEN" then
        return update
      end
      return getenv(name)
    end)
  end)

  after_each(function()
    stubbed:revert()
  end)

  local function difference(records)
    return support.fails("FailedPrecondition", golden.compare(records, BASELINE))
  end

  it("accepts every run of the same workload", function()
    assert.is_true(golden.compare(workload(), BASELINE))
    assert.is_true(golden.compare(workload(), BASELINE))
  end)

  it("ignores order in the list, times, threads, messages and the collector's frees", function()
    local shuffled = { { action = "deallocate", ptr = 1, order_counter = 0, collected = true } }
    for _, record in ipairs(workload()) do
      record.thread_id, record.timestamp_nanos, record.message = 1, 2, "other words"
      record.ptr = record.ptr and -record.ptr
      table.insert(shuffled, 1, record)
    end
    assert.is_true(golden.compare(shuffled, BASELINE))
  end)

  it("shows a tag as text that cannot steer a terminal", function()
    local records = workload()
    records[1].tag = "\27[2K"
    assert.matches("'\\x1b[2K'", difference(records), 1, true)
    assert.not_matches("\27", difference(records))
  end)

  it("shows the first difference with the records before it", function()
    local records = workload()
    records[3].bytes, records[5].bytes = 2048, 1
    assert.equal([[
FailedPrecondition: the log differs from spec/fixtures/golden/version1.json at record 3: ]] .. [[
bytes is 2048, expected 1024
           1  allocate 4096 B 'weights', block 1, address 1, stream 1: Ok
           2  allocate 1024 B 'scratch', block 2, address 2, stream 2: Ok
  expected 3  deallocate 1024 B 'scratch', block 2, address 2, stream 2: Ok
  got      3  deallocate 2048 B 'scratch', block 2, address 2, stream 2: Ok
The baseline has 8 records and the log 8. To accept the log, run with GPUMEM_UPDATE_GOLDEN=1.]],
      difference(records))
  end)

  it("notices a change in any field that it keeps", function()
    for field, value in pairs {
      action = "allocate", result = "Driver", tag = "other", ptr = 1, generation = 0,
      stream_id = 0, device_ordinal = 9,
    } do
      local records = workload()
      records[3][field] = value
      assert.matches("record 3: " .. field .. " is", difference(records))
    end
  end)

  it("notices a log that is shorter or longer", function()
    local records = workload()
    local last = table.remove(records)
    assert.matches("record 8: the log ends early", difference(records))
    table.move({ last, last }, 1, 2, 8, records)
    assert.matches("record 9: the log goes on", difference(records))
  end)

  it("writes a baseline only under GPUMEM_UPDATE_GOLDEN=1, and fails without one", function()
    local path = support.temp_path("new") .. "/log.json"
    for _, setting in ipairs { false, "0", "" } do
      update = setting or nil
      assert.matches("GPUMEM_UPDATE_GOLDEN=1", support.fails("Io", golden.compare({}, path)))
    end
    update = "1"
    assert.is_true(golden.compare({}, path))
    assert.is_true(golden.compare(workload(), path))
    assert.equal(support.read_file(BASELINE), support.read_file(path))
  end)

  it("refuses a file that is no baseline, or of a later version", function()
    local start = '{"format": "gpumem-golden-log", "version": '
    for text, kind in pairs {
      ["[]"] = "Corrupt",
      [start] = "Corrupt",
      [start .. "1}"] = "Corrupt",
      [start .. '1, "records": [1]}'] = "Corrupt",
      [start .. '1, "records": [null, {}]}'] = "Corrupt",
      [start .. '2, "records": []}'] = "Unsupported",
    } do
      support.fails(kind, golden.compare({}, support.temp_file("log.json", text)))
    end
  end)
end)
