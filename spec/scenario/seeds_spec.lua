local gpumem = require "gpumem"
local helpers = require "spec.scenario.support"
local scenario = require "gpumem.scenario"
local support = require "spec.support"

local file = helpers.file

local function logged(source, options)
  local lines = {}
  options = options or {}
  options.log = function(line) table.insert(lines, line) end
  local result = assert(scenario.run(source, options))
  assert.same({}, result.failures)
  return lines
end

describe("a sweep over seeds", function()
  it("gives each a fresh simulator and Lua state", function()
    assert.same({ "0 nil 1", "1 nil 1", "2 nil 1" }, logged(file [[
      return function(run)
        run:log(run.seed, string.mark, run.device:stream().id)
        string.mark = true
      end
    ]], { seeds = 3 }))
  end)

  it("goes on after an error, a crash or a hang", function()
    local result = assert(scenario.run(file [[
      return function(run)
        run:phase("seed " .. run.seed)
        assert(run.seed ~= 0, "zero")
        if run.seed == 2 then os.exit(7) end
      end
    ]], { seeds = 4 }))
    assert.same({ false, 4, 2 }, { result.passed, result.runs, #result.failures })
    assert.same({ 2, "seed 2" }, { result.failures[2].seed, result.failures[2].phase })
    assert.matches("^Crashed: .*status 7", result.failures[2].message)
    result = assert(scenario.run(file "return function() while true do end end",
      { seeds = 2, timeout = 0.05 }))
    assert.matches("^Timeout: ", result.failures[2].message)
    assert.matches("--seed 1 --timeout 0.05", result.failures[2].command, 1, true)
  end)

  it("shows where a run was when its time ran out", function()
    -- ThreadSanitizer holds a signal back until the next call into the C library.
    local path = file "return function(run)\n run:phase('spin') while true do os.time() end end"
    local failure
    for _, timeout in ipairs { 0.3, 2, 10 } do
      failure = assert(scenario.run(path, { timeout = timeout })).failures[1]
      if failure.phase and failure.message:find("traceback") then
        break
      end
    end
    assert.matches("^Timeout: [^\n]*\nstack traceback:\n.*scenario.lua:3:[^\n]*$", failure.message)
    assert.not_matches("attempt.lua", failure.message)
  end)

  it("finds the modules beside the scenario's file, for that run alone", function()
    local before = package.path
    local path = file "local twin = require 'twin' return function(run) run:log(twin) end"
    local twin = assert(io.open(path:match(".*/") .. "twin.lua", "w"))
    twin:write("return 'found'"):close()
    finally(function() package.loaded.twin = nil end)
    assert.same({ "found" }, logged(path))
    assert.same({ "found" }, logged(path, { device = gpumem.simulator() }))
    assert.equal(before, package.path)
  end)

  it("prints a command that repeats the order of pairs and the collector's moments", function()
    local result = assert(scenario.run(file [[
      return function(run)
        local memory, blocks, names, story = R.pool(run.device), {}, {}, {}
        for i = 1, 20 do
          blocks[memory:allocate(math.random(1000))], names["name " .. i] = i, i
        end
        for _, map in ipairs { blocks, names } do
          for _, i in pairs(map) do story[#story + 1] = i end
        end
        local churn = {}
        for i = 1, 20000 do
          churn["key " .. i], churn["key " .. i - 50] = ("x"):rep(math.random(2000)), nil
          if i % 1000 == 0 then
            setmetatable({}, { __gc = function() story[#story + 1] = "at " .. _G.step end })
          end
          _G.step = i
        end
        error(table.concat(story, ","))
      end
    ]], { seeds = 2 }))
    local failure = result.failures[2]
    assert.matches(": 1,2,3,.*,20,1,10,11,.*,9,at %d+,", failure.message)
    assert.not_equal(result.failures[1].message, failure.message)
    assert.same({ failure }, helpers.rerun(failure.command).failures)
  end)

  it("prints failures that are alike once, and the commands of the others", function()
    local run = support.cli("run", "--seeds", "9", file [[
      return function(run)
        run:log("unseen")
        assert(run.seed == 0, "bad number " .. run.seed)
      end
    ]])
    assert.equal(1, run.status)
    assert.matches("^FAILED [^\n]* seed 1\n  [^\n]*bad number 1\n.*7 more runs failed like that:\n"
      .. "  gpumem run [^\n]*seed 2\n.*\nFAILED 8 of 9 runs\n$", run.stdout)
    assert.not_matches("bad number 2", run.stdout)
  end)
end)

describe("a run", function()
  it("keeps garbage bounded between phases", function()
    local lines = logged(file [[
      return function(run)
        for _ = 1, 400 do local _ = ("x"):rep(100000) end
        run:log(collectgarbage("count") < 20000)
      end
    ]])
    assert.same({ "true" }, lines)
  end)

  it("leaves the caller's collector and hook as they were", function()
    local function hook() end
    debug.sethook(hook, "r")
    finally(function() debug.sethook() end)
    logged(function()
      assert(not collectgarbage("isrunning"))
      for _ = 1, 200 do local _ = ("x"):rep(100000) end
    end)
    assert.same({ true, hook }, { collectgarbage("isrunning"), (debug.gethook()) })
  end)

  it("has a pairs that skips removed keys and honours __pairs", function()
    assert.same({ "1 2.5 a false true", "own" }, logged(file [[
      return function(run)
        local map, keys = { 1, [2.5] = 1, a = 1, b = 1, [true] = 1, [false] = false }, {}
        for key in pairs(map) do
          table.insert(keys, tostring(key))
          map.b = nil
        end
        run:log(table.concat(keys, " "))
        run:log((pairs(setmetatable({}, { __pairs = function() return "own" end }))))
      end
    ]]))
  end)

  it("blames the phase of a finding, and names both lines and the leaks", function()
    local failure = assert(scenario.run(file [[
      return function(run)
        local block = run:watch(R.pool(run.device)):allocate(64, nil, "shared")
        local one, other = run.device:stream(), run.device:stream()
        run.device:synchronize()
        run:phase("race")
        one:fill(block, 1)
        other:fill(block, 2)
        run:phase("afterwards")
      end
    ]])).failures[1]
    assert.equal("race", failure.phase)
    assert.matches("^Race: .*\nleak: 1 block tagged 'shared'", failure.message)
    assert.matches("scenario.lua:7", failure.message)
    assert.matches("scenario.lua:8", failure.message)
  end)
end)

describe("an isolated scenario", function()
  local function log_pid(run)
    run:log(io.open("/proc/self/stat"):read("n"), run.device:info().backend)
  end

  it("gets a process for each run, even as a table or with a device handle", function()
    local own = logged(log_pid)[1]
    local lines = logged({ run = log_pid, isolate = true }, { seeds = 2 })
    assert.is_true(own ~= lines[1] and lines[1] ~= lines[2])
    assert.matches("^%d+ cpu$",
      logged({ run = log_pid, isolate = true }, { device = gpumem.device("cpu") })[1])
  end)

  it("may poison its device without touching ours", function()
    assert.same({ "poisoned" }, logged(file [[
      return { isolate = true, run = function(run)
        local sim = require("gpumem").device("sim")
        sim:inject { error = "ILLEGAL_ADDRESS" }
        run:log((sim:health()))
      end }
    ]], { device = gpumem.device("sim") }))
    assert.equal("healthy", gpumem.device("sim"):health())
  end)

  it("names an upvalue that cannot go with it", function()
    support.raises("upvalue 'log_pid'", scenario.run,
      { isolate = true, run = function(run) log_pid(run) end })
  end)
end)

describe("the built-in scenarios", function()
  it("are listed with a summary and their parameters", function()
    local list = scenario.list()
    assert.same({ scenarios = list }, helpers.rerun("gpumem run --list"))
    for _, entry in ipairs(list) do
      assert.matches("^%u.*%.$", entry.summary)
    end
    assert.matches("\nchurn\n  Allocates[^\n]*\n  [^\n]*resource=pool",
      support.cli("run", "--list").stdout)
  end)

  it("are named when a name is none of them", function()
    assert.matches("built-in scenarios are cache_contention, churn,",
      support.fails("Io", scenario.run("chrun")), 1, true)
  end)
end)

describe("Ctrl-C", function()
  it("lets the scenario close what it holds, keeps the failures and leaves no process", function()
    local scratch = support.temp_file("scratch", "")
    local path = file [[
      return { params = { parent = "", scratch = "" }, run = function(run)
        assert(run.seed > 0, "found before")
        local function remove() os.remove(run.params.scratch) end
        local _ <close> = setmetatable({}, { __close = remove })
        io.write(io.open("/proc/self/stat"):read("n")):flush()
        io.popen("kill -INT " .. run.params.parent)
        while true do end
      end }
    ]]
    if support.sanitized then
      support.skip(pending, "sanitizer", "only the standard interpreter turns Ctrl-C into an error")
    end
    local run = support.shell("exec " .. support.command("lua5.4", support.prefix .. "/bin/gpumem",
      "run", path, "--seeds", "5", "--set", "scratch=" .. scratch) .. " --set parent=$$")
    assert.equal(130, run.status)
    assert.matches("found before.*\ngpumem: interrupted\n$", run.stderr)
    assert.is_nil(io.open("/proc/" .. tonumber(run.stdout)))
    assert.is_nil(io.open(scratch))
  end)

  it("that kills the command outright leaves no file of cache_contention's", function()
    local folder = support.temp_path("it's shared")
    local run = support.shell(([[
      folder=%s
      %s --set folder="$folder" &
      until [ -s "$folder"/*/lines ]; do sleep 0.05; done
      kill -KILL $!
      while [ "$(ls -A "$folder")" ]; do sleep 0.05; done
    ]]):format(support.quote(folder), support.command(support.interpreter,
      support.prefix .. "/bin/gpumem", "run", "cache_contention", "--set", "steps=100000000")))
    assert.equal(0, run.status, run.stderr)
  end)
end)
