local gpumem = require "gpumem"
local helpers = require "spec.support.trace_helpers"
local support = require "spec.support"
local trace = require "gpumem.trace"

-- Other people's recordings, which are not ours to ship: name, allocations, peak live bytes, and
-- what PyTorch reserved.
local TRACES = {
  { "lm_train_1024.pickle", 8255, 24207167496, 25178406912 },
  { "lm_infer_512.pickle", 1889, 1949343744, 1981808640 },
  { "decomfl.pickle", 7946, 1783664516, 1897922560 },
  { "pangu_2b6.csv", 18692, 5530099775 },
  { "resnet50.csv", 1042, 1515472556 },
}

local function find(name)
  return support.shared_data("traces/" .. name)
end

describe("real traces", function()
  for _, row in ipairs(TRACES) do
    local name, allocations, peak, reserved = table.unpack(row)
    it(name .. " has its known counts, and fits in 1.02 times its peak", function()
      local path = find(name) or support.skip(pending, "data", name .. " is not on this machine")
      local pool <close> = helpers.pool(peak * 102 // 100)
      local result = assert(trace.replay(assert(trace.load(path)), pool))
      assert.same({ true, allocations, peak, reserved }, { result.completed, result.allocations,
        result.peak_live_bytes, result.recorded_peak_reserved_bytes })
    end)
  end

  it("need cards of at most 1.01 times their peaks, in the geometric mean", function()
    local product = 1
    for _, row in ipairs(TRACES) do
      local path = find(row[1])
        or support.skip(pending, "data", row[1] .. " is not on this machine")
      local child = support.cli("replay", path, "--fit", "--json", "--resource", "pool")
      local result = gpumem._internal.json.decode(child.stdout)
      product = product * result.smallest_memory_bytes / result.peak_live_bytes
    end
    local mean = product ^ (1 / #TRACES)
    assert.is_true(mean >= 1 and mean <= 1.01, "the mean is " .. mean)
  end)

  it("of 24 GB replay in under 300 MB of host memory", function()
    local path = find(TRACES[1][1])
      or support.skip(pending, "data", TRACES[1][1] .. " is not on this machine")
    if support.sanitized then
      support.skip(pending, "sanitizer", "a sanitizer's own memory would be counted")
    end
    local child = support.lua(([[
      local gpumem, trace = require "gpumem", require "gpumem.trace"
      assert(trace.replay(trace.load(%q), gpumem.resource.pool(gpumem.device "sim")).completed)
      io.write(io.open("/proc/self/status"):read("a"):match "VmHWM:%%s*(%%d+) kB")
    ]]):format(path))
    assert.equal(0, child.status, child.stderr)
    assert.is_true(tonumber(child.stdout) * 1024 < 300e6, child.stdout .. " KiB")
  end)
end)
