-- The program in examples/host, and the header and library that it is built with.

local support = require "spec.support"

local function run_host(name, script, device, before)
  return support.shell((before or "") .. " LUA_CPATH_5_4=/nowhere/?.so "
    .. support.command(support.prefix .. "/spec/host/" .. name, script, device))
end

local function need(name)
  local program <close> = io.open(support.prefix .. "/spec/host/" .. name)
  if not program then
    support.skip(pending, "tool",
      "this build has no " .. name .. "; the one for a GPU needs cuda.h")
  end
end

local function assert_all_right(device, run)
  assert.same({ 0, device .. ": 4 threads, 32 frames right, 32 given back\n", "" },
    { run.status, run.stdout, run.stderr })
end

local FILTER = "examples/host/filter.lua"

describe("the example host", function()
  for _, device in ipairs { "cpu", "sim" } do
    it("runs on " .. device, function()
      need("example_host")
      assert_all_right(device, run_host("example_host", FILTER, device))
    end)
  end

  it("lends memory from cuMemAlloc on the stand-in driver, which finds nothing", function()
    need("example_gpu_host")
    for seed = 1, 3 do
      assert_all_right("cuda", run_host("example_gpu_host", FILTER, "cuda", support.command("env",
        "GPUMEM_STANDIN_FINDINGS=", "GPUMEM_STANDIN_SEED=" .. seed,
        "LD_LIBRARY_PATH=" .. support.prefix .. "/lib/gpumem-exec")))
    end
  end)

  it("gets its frames back from lua_close, and lets a script start threads and workers", function()
    need("example_host")
    local script = support.temp_file("hoard.lua", ([[
      local device, host = ...
      local gpumem = require "gpumem"
      local function version() return require("gpumem").version end
      local worker <close> = assert(gpumem.worker())
      assert(select(2, assert(worker:call(version))) == gpumem.version)
      assert(select(2, assert(gpumem.thread(version):join())) == gpumem.version)
      local filter, exec, hoard = loadfile(%q)(device, host), assert(gpumem.executor(device)), {}
      return function(frame)
        hoard[#hoard + 1] = assert(exec:adopt(frame))
        filter(frame)
      end
    ]]):format(FILTER))
    assert_all_right("sim", run_host("example_host", script, "sim"))
  end)
end)

describe("the example without Lua", function()
  it("keeps to its budget, and leaves a log that replays", function()
    local folder = support.temp_path("budget")
    local run = support.shell(("mkdir %s && cd %s && %s"):format(folder, folder,
      support.command(support.prefix .. "/spec/host/example_budget", "sim")))
    assert.same({ 0, "OutOfBudget: 100 MiB asked, 56 MiB of 256 MiB left\n" },
      { run.status, run.stdout })
    assert.matches("200 MiB", support.cli("replay", folder .. "/budget.csv").stdout)
  end)
end)

describe("gpumem.h", function()
  for _, compiler in ipairs { "cc -xc -std=c11", "c++ -xc++ -std=c++11" } do
    it("stands alone under " .. compiler, function()
      local run = support.shell(compiler
        .. " -Wall -Wextra -pedantic -Werror -fsyntax-only -include include/gpumem.h /dev/null")
      if run.status == 127 then
        support.skip(pending, "tool", run.stderr)
      end
      assert.same({ 0, "" }, { run.status, run.stderr })
    end)
  end
end)
