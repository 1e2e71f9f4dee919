local scenario = require "gpumem.scenario"
local support = require "spec.support"

local DEVICE = os.getenv("GPUMEM_DEVICE") or "sim"

-- Smaller than the defaults, since there are many resources.
local QUICK = {
  churn = { operations = 600 },
  fragmentation = { limit = "32MiB", pieces = 4, rounds = 1, usable = 0.25, delay = 0.1 },
  out_of_memory = { limit = "4MiB" },
  cross_stream = { rounds = 9, delay = 0.05 },
  pruning = { schedule = "oneshot_1000", size = 8 },
  threads = { steps = 30, largest = "64KiB" },
}

local RESOURCES = {
  "pool", "async", "direct", "budget", "logging", "guard", "faulty", "faulty/guard/async",
}

local function run(name, params)
  return assert(scenario.run(name, { device = DEVICE, params = params }))
end

for name, params in pairs(QUICK) do
  describe("the built-in scenario " .. name, function()
    it("passes with its defaults", function()
      assert.same({}, run(name).failures)
    end)

    for _, resource in ipairs(RESOURCES) do
      it("passes over " .. resource, function()
        params.resource = resource
        assert.same({}, run(name, params).failures)
      end)
    end
  end)
end

describe("the built-in scenario fragmentation", function()
  it("fails when holes under a page leave too little in one block, unless that is asked", function()
    local params = { limit = "8MiB", pieces = 16, rounds = 1, delay = 0 }
    assert.matches("is free, but the largest block that fits is 508 KiB",
      run("fragmentation", params).failures[1].message)
    params.usable = 0
    assert.same({}, run("fragmentation", params).failures)
  end)
end)

describe("the built-in scenario cache_contention", function()
  for writers, processes in pairs { processes = true, threads = false } do
    it(("passes with %s, and leaves nothing in its folder"):format(writers), function()
      local params = { folder = support.temp_path("caches"), steps = 40, processes = processes }
      assert.same({}, run("cache_contention", params).failures)
      local listing = support.shell(support.command("ls", "-A", params.folder))
      assert.same({ 0, "" }, { listing.status, listing.stdout })
    end)
  end

  it("says why a folder cannot be used", function()
    local folder = support.temp_file("file", "")
    assert.matches("parameter 'folder': .*Not a directory", support.fails("InvalidArgument",
      scenario.run("cache_contention", { params = { folder = folder } })))
  end)
end)

describe("a built-in scenario", function()
  for text, params in pairs {
    ["'resource' cannot be 'pool/guard'; use pool, async, direct"] = { resource = "pool/guard" },
    ["'resource' cannot be ''"] = { resource = "" },
    ["'streams' must be at least 1, not 0"] = { streams = 0 },
    ["'limit': 'lots' is not a size"] = { limit = "lots" },
    ["'largest': it must be at least 1 byte"] = { largest = "0" },
  } do
    it("says: parameter " .. text, function()
      local message = support.fails("InvalidArgument", scenario.run("churn", { params = params }))
      assert.matches("parameter " .. text, message, 1, true)
    end)
  end

  it("takes nonsense in any parameter as bad input, and not as a failure", function()
    local nonsense = { string = support.temp_file("file", "") .. "/x", number = -1, boolean = "x" }
    for _, builtin in ipairs(scenario.list()) do
      for name, default in pairs(builtin.params) do
        local options = { params = { [name] = nonsense[type(default)] } }
        assert.matches(("parameter '%s'"):format(name),
          support.fails("InvalidArgument", scenario.run(builtin.name, options)))
      end
    end
    support.fails("InvalidArgument", scenario.run("fragmentation", { params = { usable = 2 } }))
  end)
end)

describe("the fixed example", function()
  for path in support.shell("ls examples/scenarios/fixed/*.lua").stdout:gmatch("[^\n]+") do
    it(path .. " passes", function()
      assert.same({}, assert(scenario.run(path, { device = DEVICE })).failures)
    end)
  end
end)
