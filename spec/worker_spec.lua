local gpumem = require "gpumem"
local support = require "spec.support"

local function own_pid()
  local file <close> = assert(io.open("/proc/self/stat"))
  return file:read("n")
end

local function pid_of(worker)
  return select(2, assert(worker:call(own_pid)))
end

-- An orphan may stay a zombie where nothing reaps it, as in a container.
local function is_running(pid)
  local file <close> = io.open(("/proc/%d/stat"):format(pid))
  return file ~= nil and (file:read("a") or ""):find("%) [^ZX] ") ~= nil
end

local function eventually(holds)
  local tries = 1
  while not holds() do
    assert(tries < 3000, "it did not happen in a minute")
    tries = tries + 1
    os.execute("sleep 0.02")
  end
end

describe("a worker", function()
  it("is another process, whose Lua state lasts across calls and errors", function()
    local worker <close> = assert(gpumem.worker())
    local function count()
      _G.calls = (_G.calls or 0) + 1
      return _G.calls
    end
    assert.same({ true, 1 }, { worker:call(count) })
    assert.matches("worker_spec.lua:%d+: no\nstack traceback:",
      support.fails("Script", worker:call(function() error("no") end)))
    assert.same({ true, 2 }, { worker:call(count) })
    assert.not_equal(own_pid(), pid_of(worker))
    assert.equal("gpumem.worker: process " .. pid_of(worker), tostring(worker))
  end)

  it("copies plain values both ways, however large", function()
    local worker <close> = assert(gpumem.worker())
    local cycle = { math.mininteger, 0.1, big = ("\0x"):rep(1 << 20) }
    cycle.self = cycle
    local echo = table.pack(worker:call(function(...) return ... end, nil, cycle, false, nil))
    assert.same({ 5, true, false }, { echo.n, echo[1], echo[4] })
    assert.same({ math.mininteger, 0.1 }, { table.unpack(echo[3]) })
    assert.is_true(echo[3].self == echo[3] and echo[3].big == cycle.big)
  end)

  it("refuses upvalues and handles, and keeps its process", function()
    local worker <close> = assert(gpumem.worker())
    local pid = pid_of(worker)
    support.raises("upvalue 'pid'", worker.call, worker, function() return pid end)
    support.raises("argument 2 holds a gpumem.device, which cannot cross processes",
      worker.call, worker, own_pid, 1, { gpumem.device("cpu") })
    support.raises("Lua function expected", worker.call, worker, print)
    assert.matches("result 1 holds a gpumem.device", support.fails("Script",
      worker:call(function() return require("gpumem").device("cpu") end)))
    assert.equal(pid, pid_of(worker))
  end)

  it("takes the search paths of each call", function()
    local worker <close> = assert(gpumem.worker())
    local path = package.path
    finally(function() package.path = path end)
    package.path = support.temp_file("found.lua", "return 'here'"):gsub("found", "?")
    assert.same({ true, "here" }, { worker:call(function() return (require "found") end) })
  end)

  it("says how it crashed, and starts afresh", function()
    local worker <close> = assert(gpumem.worker())
    assert.matches("status 3", support.fails("Crashed", worker:call(function() os.exit(3) end)))
    assert.matches("signal 9 %(Killed%)", support.fails("Crashed",
      worker:call(function() os.execute("kill -9 $PPID") end)))
    local pid = pid_of(worker)
    os.execute("kill -9 " .. pid)
    eventually(function() return tostring(worker):find("no process") end)
    assert.not_equal(pid, pid_of(worker))
  end)

  it("is killed when it takes too long, in Lua or in C", function()
    local worker <close> = assert(gpumem.worker { timeout = 0.1 })
    local pid = tonumber(tostring(worker):match("%d+"))
    assert.matches("no answer in 0.1 s",
      support.fails("Timeout", worker:call(function() while true do end end)))
    assert.is_false(is_running(pid))
    support.fails("Timeout", worker:call(function() os.execute("sleep 1000") end))
  end)

  it("says where a call was when it ran out of time, and lets it close what it has", function()
    local worker <close> = assert(gpumem.worker { timeout = 0.3 })
    local path = support.temp_path("closed")
    local function spin(mark)
      local _ <close> = setmetatable({}, { __close = function() io.open(mark, "w"):close() end })
      -- ThreadSanitizer holds a signal back until the next call into the C library.
      while true do os.time() end
    end
    -- On a busy machine the time may be up before the call has begun.
    local message, began
    for _ = 1, 20 do
      message = support.fails("Timeout", worker:call(spin, path))
      began = message:find("worker_spec") and os.remove(path)
      if began then
        break
      end
    end
    assert(began, message)
    assert.matches("killed\nstack traceback:\n.*worker_spec.lua:%d+:[^\n]*$", message)
  end)

  it("gives no traceback for an error that is in none of the call's lines", function()
    local worker <close> = assert(gpumem.worker())
    assert.matches("^Script: result 1 holds a function[^\n]*$",
      support.fails("Script", worker:call(function() return print end)))
  end)

  it("is replaced once a device in it is poisoned, even unseen or closed since", function()
    local worker <close> = assert(gpumem.worker())
    local first = pid_of(worker)
    assert.same({ true, "poisoned" }, { worker:call(function()
      local sim <close> = require("gpumem").simulator()
      sim:inject { error = "ILLEGAL_ADDRESS" }
      return (sim:health())
    end) })
    assert.is_false(is_running(first))
    assert(worker:call(function()
      require("gpumem").device("sim"):inject { error = "ILLEGAL_ADDRESS" }
    end))
    assert.same({ true, "healthy" },
      { worker:call(function() return require("gpumem").device("sim"):health() end) })
  end)

  it("flushes its files and ends when it is closed or collected", function()
    local worker, path = assert(gpumem.worker()), support.temp_path("written")
    local pid, dropped = pid_of(worker), pid_of(assert(gpumem.worker()))
    assert(worker:call(function(name) _G.file = io.open(name, "w"):write("kept") end, path))
    assert.same({ true, true }, { worker:close(), worker:close() })
    collectgarbage()
    assert.same({ false, false, "kept" },
      { is_running(pid), is_running(dropped), support.read_file(path) })
    support.raises("closed gpumem.worker", worker.call, worker, own_pid)
  end)

  it("can be used from a thread", function()
    assert.same({ true, true, 7 }, { gpumem.thread(function()
      local worker <close> = require("gpumem").worker()
      return worker:call(function() return 7 end)
    end):join() })
  end)

  for signal, ending in pairs { KILL = "killed", INT = "interrupted" } do
    it("leaves no process when it is stuck in C and its parent is " .. ending, function()
      local run = support.lua(([[
        local parent = io.open("/proc/self/stat"):read("n")
        require("gpumem").worker():call(function(pid)
          os.execute("echo $PPID $$; kill -%s " .. pid .. "; exec sleep 1000")
        end, parent)
      ]]):format(signal), "exec")
      local worker, sleeper = run.stdout:match("^(%d+) (%d+)\n$")
      assert.not_equal(124, run.status)
      eventually(function() return not is_running(worker) and not is_running(sleeper) end)
    end)
  end

  it("prints in order with its parent", function()
    assert.equal("abc", support.lua([[
      local worker <close> = require("gpumem").worker()
      io.write("a")
      worker:call(function() io.write("b") end)
      io.write("c")
    ]]).stdout)
  end)

  it("runs under the interpreter that it is given, and names one that will not do", function()
    local wrapper = support.temp_file("wrapper", ("#!/bin/sh\nWRAPPED=yes %s \"$@\"\n"):format(
      support.quote(support.interpreter)))
    assert(os.execute(support.command("chmod", "+x", wrapper)))
    local worker <close> = assert(gpumem.worker { interpreter = wrapper })
    assert.same({ true, "yes" }, { worker:call(function() return os.getenv("WRAPPED") end) })
    assert.matches("cannot start /no/lua: No such file",
      support.fails("Io", gpumem.worker { interpreter = "/no/lua" }))
    local wrong <close> = assert(gpumem.worker { interpreter = "false" })
    assert.matches("status 1", support.fails("Crashed", wrong:call(own_pid)))
  end)

  it("finds an interpreter for a host that is none", function()
    if support.sanitized then
      support.skip(pending, "sanitizer", "only the specs' own host can load a sanitized module")
    end
    assert.equal("true\tnil\n", support.lua([[
      print(require("gpumem").worker():call(function() return host end))
    ]], "GPUMEM_INTERPRETER=").stdout)
  end)

  it("takes only the options that exist", function()
    support.raises("timout", gpumem.worker, { timout = 1 })
    support.raises("timeout must be a number", gpumem.worker, { timeout = -1 })
    support.raises("interpreter must be", gpumem.worker, { interpreter = 5 })
  end)
end)

describe("a worker with no interpreter to run", function()
  it("says how to name one", function()
    local host = support.prefix .. "/spec/c/lua_host"
    if not io.open(host) then
      support.skip(pending, "tool", "this build has no lua_host")
    end
    local script = support.temp_file("script.lua", 'print(select(2, require("gpumem").worker()))')
    local run = support.shell(support.command("env", "-u", "GPUMEM_INTERPRETER",
      "PATH=" .. support.temp_path("nowhere"), host, script))
    assert.matches("^Io: .*name a Lua 5.4 interpreter", run.stdout)
  end)
end)
