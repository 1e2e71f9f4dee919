-- Ends of states and processes. Each case is a process, so a sanitizer also checks its exit.

local support = require "spec.support"

local PRELUDE = [[
  local gpumem = require "gpumem"
  local R = gpumem.resource
]]

local function in_host(source)
  local script = support.temp_file("script.lua", PRELUDE .. source)
  return support.shell(support.command(support.prefix .. "/spec/c/lua_host", script))
end

local function assert_clean(run, stdout)
  assert.same({ status = 0, stdout = stdout or "", stderr = "" }, run)
end

describe("a process", function()
  for how, ending in pairs { ["its script ends"] = "", ["os.exit is called"] = "os.exit(0)" } do
    it("exits cleanly with everything alive and threads at work when " .. how, function()
      local run = support.lua(PRELUDE .. [[
        SIM = gpumem.simulator()
        STREAM = SIM:stream()
        MEMORY = R.logging(R.guard(R.async(SIM)), gpumem.sink.callback(function() end))
        BLOCK = MEMORY:allocate("1MiB", STREAM)
        STREAM:delay(10)
        STREAM:fill(BLOCK, 1)
        EVENT = STREAM:record()
        for _ = 1, 3 do
          THREAD = gpumem.thread(function(memory)
            while true do local _ <close> = memory:allocate(100) end
          end, MEMORY)
        end
        repeat until MEMORY:stats().allocations > 10
      ]] .. ending)
      -- What the threads log after the script's last call has no callback to go to.
      run.stderr = run.stderr:gsub("^gpumem: [^\n]*the callback sink lost %d+ records?\n", "")
      assert_clean(run)
    end)
  end

  it("does not hang on a thread that waits for another", function()
    assert_clean(support.lua(PRELUDE .. [[
      local sink = gpumem.sink.memory()
      gpumem.thread(function(started)
        local module = require "gpumem"
        local child = module.thread(function() while true do end end)
        module.resource.logging(module.resource.pool(module.simulator()), started):trim()
        child:join()
      end, sink)
      repeat until #sink > 0
    ]]))
  end)

  it("survives finalizers that use gpumem as its state closes", function()
    assert_clean(support.lua([[
      local late = {}
      EARLY = setmetatable({}, { __gc = function()
        print(pcall(late.pool.stats, late.pool))
        print(pcall(late.gpumem.thread, function() end))
        print(late.block:close())
      end })
      late.gpumem = require "gpumem"
      late.pool = late.gpumem.resource.pool(late.gpumem.simulator())
      late.block = late.pool:allocate(1)
    ]]), "false\tattempt to use a closed gpumem.resource\nfalse\tthe Lua state is closing\ntrue\n")
  end)

  it("keeps its handles when the module is loaded again", function()
    assert_clean(support.lua(PRELUDE .. [[
      local sim = gpumem.simulator()
      package.loaded.gpumem = nil
      print(require("gpumem").resource.pool(sim):allocate(3).bytes)
    ]]), "3\n")
  end)
end)

describe("a host", function()
  it("has nothing left after opening and closing many states", function()
    assert_clean(in_host [[
      local sim = gpumem.device("sim")
      for _ = 1, 100 do
        assert(host.run_in_new_state [=[
          local gpumem = require "gpumem"
          local sim = gpumem.device("sim")
          local R = gpumem.resource
          local memory = R.logging(R.pool(sim), gpumem.sink.callback(type))
          STREAM = sim:stream()
          BLOCK = assert(memory:allocate("3MiB", STREAM))
          assert(STREAM:fill(BLOCK, 1))
        ]=])
      end
      local info, calls = sim:info(), sim:calls()
      print(info.total_bytes - info.free_bytes, calls.cuStreamDestroy, #sim:findings())
    ]], "0\t100\t0\n")
  end)

  it("that forks has finalizers in the child that touch nothing", function()
    local path = support.temp_path("fork.csv")
    assert_clean(in_host(([[
      local sink = gpumem.sink.csv(%q)
      KEPT = { R.logging(R.pool(gpumem.simulator()), sink):allocate(1) }
      local is_parent, status = host.fork()
      if is_parent == 0 then
        KEPT, sink = nil, nil
        collectgarbage()
        os.exit(0)
      end
      print(status, KEPT[1]:free())
    ]]):format(path)), "0\ttrue\n")
    local text = support.read_file(path)
    assert.matches("^order[^\n]*\n[^\n]*,allocate,[^\n]*\n[^\n]*,deallocate,[^\n]*\n$", text)
  end)
end)
