local helpers = require "spec.support.trace_helpers"
local support = require "spec.support"

local PROFILE = support.read_file(helpers.fixture "profiler.json")

--- Each row is a time, an address, a change in bytes, and a device's type and id.
local function profile(...)
  local events = {}
  for position, row in ipairs { ... } do
    events[position] = ('{"ph":"i","name":"[memory]","ts":%s,"args":{"Addr":%d,"Bytes":%s,'
      .. '"Device Type":%d,"Device Id":%d}}'):format(row[1], row[2], row[3], row[4] or 1,
      row[5] or 0)
  end
  return '{"traceEvents":[' .. table.concat(events, ",\n") .. "]}"
end

describe("a trace of the PyTorch profiler", function()
  it("replays in order of time, after the memory that predates it", function()
    assert.equal("+512 +4096 +1024 +2048 -512 -2048", helpers.outline(PROFILE))
    local result = helpers.replay(PROFILE)
    assert.same({ "profiler", 0, 7680, 65536, 1 << 20 }, { result.format, result.gpu,
      result.peak_live_bytes, result.recorded_peak_reserved_bytes, result.recorded_oom.bytes })
  end)

  it("takes tags, stacks and roles from the calls around an event on its thread", function()
    local job = helpers.load(PROFILE)
    assert.same({
      { tag = "before recording", bytes = 4608, blocks = 2, stack = {} },
      { tag = "MmBackward0", bytes = 2048, blocks = 1, stack = { "MmBackward0" } },
      { tag = "aten::linear", bytes = 1024, blocks = 1,
        stack = { "aten::empty", "aten::linear", "model.py(7): forward" } },
    }, job:holders "stack")
    local roles = job:holders "role"
    assert.same({ "unknown", "gradients", "activations" },
      { roles[1].role, roles[2].role, roles[3].role })
  end)

  it("reads one GPU, and the CPU only if there is no GPU", function()
    local mixed = profile({ 1, 8, 5, 0, -1 }, { 2, 8, 6, 1, 3 }, { 3, 8, 7 }, { 4, 16, 8 })
    assert.equal("+7 +8", helpers.outline(mixed))
    assert.equal("+6", helpers.outline(mixed, { gpu = 3 }))
    assert.matches("the CPU's", helpers.notes(profile { 1, 8, 5, 0, -1 }))
  end)

  it("keeps the file's order at equal times, and may be a bare list", function()
    local text = profile({ 1, 8, 5 }, { 1, 8, -5 }, { 1, 8, 6 })
    assert.equal("+5 -5 +6", helpers.outline(text))
    assert.equal("+5 -5 +6", helpers.outline(text:match "%[.*%]"))
  end)

  it("notes events whose partners were not recorded", function()
    local text = profile({ 1, 8, 5 }, { 2, 8, 6 }, { 3, 8, -6 }, { 4, 8, -7 })
    assert.equal("+5 -5 +6 -6", helpers.outline(text))
    assert.matches("2 events whose allocation or free", helpers.notes(text))
  end)

  it("is refused, with the line, if it is cut short or garbled", function()
    for length = 120, #PROFILE - 2, 37 do
      helpers.refuses(PROFILE:sub(1, length), "Corrupt", "line ", "cut short")
    end
    helpers.refuses(PROFILE .. PROFILE, "Corrupt", "garbled")
    helpers.refuses(profile({ 1, 8, 5 }, { 2, 8, 1.5 }), "Corrupt", "line 2", '"Bytes"')
    helpers.refuses(profile { "null", 8, 5 }, "Corrupt", '"ts"')
    helpers.refuses(PROFILE:gsub('"Addr"', '"Other"'), "Unsupported", '"Addr"')
  end)
end)
