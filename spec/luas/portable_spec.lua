-- What must hold on Lua 5.3, 5.4, 5.5 and LuaJIT alike. `./run hosts` runs it on each.

require "gpumem.busted"
local golden = require "gpumem.golden"
local gpumem = require "gpumem"
local helpers = require "spec.luas.helpers"
local npy = require "gpumem.npy"

local R = gpumem.resource
local raises, set_up, store_kernel = helpers.raises, helpers.set_up, helpers.store_kernel
local VERSION = _VERSION:match("%S+$")
local PREFIX = package.searchpath("gpumem", package.cpath):match("^(.*)/lib/lua/")
local ffi = VERSION == "5.1" and require "ffi"

-- An integer of 64 bits, which LuaJIT writes with a suffix.
local function wide(digits)
  return assert(load("return " .. digits .. (ffi and "LL" or "")))()
end

local function in_finalizer(body)
  if ffi then
    ffi.gc(ffi.new("char[1]"), body)
  else
    setmetatable({}, { __gc = body })
  end
  collectgarbage()
  collectgarbage()
end

describe("on " .. _VERSION .. ", gpumem", function()
  it("finds a race between a kernel and a fill, and names both lines", function()
    assert.matches("^Race: .*check.lua:%d+.*'numbers'.*check.lua:%d+",
      dofile("spec/luas/check.lua")())
  end)

  it("keeps a block's tag, parent and bytes", function()
    local gpu, pool = set_up()
    local block = assert(pool:allocate("1KiB", nil, "whole"))
    local slice = assert(assert(block:slice(8, 16)):slice(4, 4))
    assert(slice:write("ab\0c"))
    collectgarbage()
    assert.same({ "whole", 1024, "ab\0c" }, { slice.tag, block.bytes, block:read(4, 12) })
    assert(block:free())
    assert.equal("freed", slice.state)
    assert.fails_with("UseAfterFree", block:free())
    assert.no_leaks(pool)
    assert.no_findings(gpu)
  end)

  it("collects dropped blocks when the card is full, and leaves a stopped collector so", function()
    local pool = assert(R.pool(assert(gpumem.simulator { memory = "64MiB" })))
    collectgarbage("stop")
    for _ = 1, 40 do
      assert(pool:allocate("8MiB"))
    end
    local is_running = collectgarbage("isrunning")
    collectgarbage("restart")
    assert.is_false(is_running)
    assert.is_not.no_leaks(pool)
  end)

  it("words misuse alike", function()
    local gpu, pool, exec = set_up()
    local stream, block = assert(gpu:stream()), assert(pool:allocate(4))
    raises("gpumem.block expected, got gpumem.device", stream.fill, stream, gpu, 1)
    raises("whole number from 0 to 255, not 256", stream.fill, stream, block, 256)
    assert.matches("^bytes must be a size, not 1.5", select(2, pcall(pool.allocate, pool, 1.5)))
    raises("integer representation", assert(exec:upload { 1 }).get, assert(exec:upload { 1 }), 1.5)
    raises("unknown option 'sede'; the options are ", gpumem.simulator, { sede = 1 })
    raises(" to inf, not -1", gpumem.cache, "unused", { lock_timeout = -1 })
  end)

  it("computes on storage, and shows it", function()
    local _, _, exec = set_up()
    local x = assert(exec:upload { { 1, 2 }, { 3, -1 / math.huge } })
    assert.all_close(assert(exec:permute(x, { 2, 1 })), { { 1, 3 }, { 2, 0 } })
    assert.is_not.all_close(x, { { 1, 2 }, { 3.5, 0 } })
    assert.equal(-math.huge, 1 / x:get(2, 2))
    assert.equal(2, #x)
    assert.matches("f32 %[2, 2%].*{{1, 2}, {3, %-0}}", tostring(x))
  end)

  it("keeps all 64 bits of elements, arguments, threads' values, JSON and times", function()
    local gpu, pool, exec = set_up()
    local odd, least = wide "9007199254740993", wide "-9223372036854775807"
    local x = assert(exec:upload({ odd, least, 5 }, { dtype = "i64" }))
    local read = assert(x:read())
    assert.is_true(read[1] == odd and read[2] == least and read[3] == 5 and x:get(1) == odd)
    assert.all_close(x, { odd, least, 5 })
    assert.is_not.all_close(x, { odd - 1, least, 5 })

    local block = assert(pool:allocate(8))
    local stream = assert(gpu:stream())
    assert(gpu:synchronize())
    assert(stream:launch(store_kernel(gpu), {}, odd, block))
    assert(stream:synchronize())
    assert.equal("\1\0\0\0\0\0\32\0", block:read())

    local _, back = assert(gpumem.thread(function(value) return value end, odd):join())
    local path = os.tmpname()
    assert(golden.save(path, { seed = odd }))
    assert.is_true(back == odd and golden.load(path).seed == odd)
    os.remove(path)

    local sink = gpumem.sink.memory()
    assert(R.logging(pool, sink):allocate(1))
    assert.matches("^" .. ("%d"):rep(19), tostring(sink:snapshot()[1].timestamp_nanos))
  end)

  it("saves and loads .npy files and golden logs", function()
    local _, pool, exec = set_up()
    local path, sink = os.tmpname(), gpumem.sink.memory()
    assert(npy.save(path, assert(exec:upload({ { 1, 2, 3 } }, { dtype = "i16" }))))
    assert.same({ { 1, 2, 3 } }, assert(npy.load(exec, path)):to_table())
    assert(R.logging(pool, sink):allocate(1, nil, "\27é\0"))
    assert(golden.save(path, { format = "gpumem-golden-log", version = 1, records = { {
      action = "allocate", result = "Ok", bytes = 1, tag = "\27é\0", ptr = 1, generation = 1,
      stream_id = 1, device_ordinal = 0 } } }))
    assert.matches_golden(sink:snapshot(), path)
    local message = assert.fails_with("FailedPrecondition", golden.compare({}, path))
    assert.matches("'\\x1bé\\x00'", message)
    assert.fails_with("Corrupt", npy.load(exec, path))
    os.remove(path)
  end)

  it("does not pass a kernel's fault that the spec dropped", function()
    local gpu, pool = set_up()
    local stream = assert(gpu:stream())
    local block = assert(pool:allocate(8, stream))
    assert(stream:launch(store_kernel(gpu, "trap;"), {}, 1, block))
    stream:synchronize()
    assert.is_not.no_findings(gpu)
  end)

  it("runs callbacks and allocators while the collector is stopped, but in no finalizer", function()
    local gpu, pool = set_up()
    local calls, seen, refusal = 0, nil, nil
    local logged = R.logging(pool, gpumem.sink.callback(function() calls = calls + 1 end))
    local custom = assert(R.custom(R.direct(gpu), helpers.PASS_ON))
    assert(assert(custom:allocate(256)):free())
    in_finalizer(function()
      coroutine.wrap(function() logged:allocate(1):free() end)()
      seen, refusal = calls, select(3, custom:allocate(256))
    end)
    assert.same({ 0, "FailedPrecondition" }, { seen, refusal })
    collectgarbage("stop")
    logged:allocate(1):free()
    collectgarbage("restart")
    assert.equal(4, calls)
  end)

  it("interrupts a thread in a loop", function()
    local _, pool = set_up()
    local thread = gpumem.thread(function(memory)
      local block, count = memory:allocate(1), 0
      while block do count = count + 1 end
    end, pool)
    local calling = gpumem.thread(function(memory)
      local module = require "gpumem"
      local logged = module.resource.logging(memory, module.sink.callback(function() end))
      collectgarbage("stop")
      local block = memory:allocate(1)
      while block do logged:trim() end
    end, pool)
    repeat until pool:stats().allocations == 2
    assert(thread:close() and calling:close())
    -- The end of a state frees its block. If one never ends, neither does this spec.
    repeat until pool:bytes_outstanding() == 0
    assert.equal(2, pool:stats().collected_blocks)
  end)

  it("lists a cache", function()
    local path, found = os.tmpname(), {}
    local cache = assert(gpumem.cache(path))
    assert(cache:put("key", "value"))
    for key, value in cache:entries() do
      found[key] = value
    end
    assert.same({ key = "value" }, found)
    assert(cache:close() and os.remove(path))
  end)

  it("starts a worker of the same Lua", function()
    local worker = assert(gpumem.worker())
    assert.same({ true, _VERSION, 3 },
      { worker:call(function(list) return _VERSION, #list end, { 1, 2, 3 }) })
    assert(worker:close())
  end)

  it("has the other modules, or says that they need 5.4", function()
    for name in ("allocators.torch prune report safetensors scenario trace"):gmatch("%S+") do
      if VERSION < "5.4" then
        raises("gpumem." .. name .. " needs Lua 5.4", require, "gpumem." .. name)
      else
        assert.is_truthy(require("gpumem." .. name))
      end
    end
    if VERSION >= "5.4" then
      local result = require("gpumem.scenario").run(function() error("stop") end)
      assert.matches("stop\nstack traceback:\n[^\n]*\n[^\n]*portable_spec[^\n]*$",
        result.failures[1].message)
    end
  end)

  describe("ends a host's use", function()
    local function fill(...)
      local module = ("%s/spec/luas/uses_%s.so"):format(PREFIX, VERSION)
      return assert(package.loadlib(module, "luaopen_uses"))()(...)
    end

    for how, ending in pairs {
      ["when told to"] = function() return true end,
      ["when its function returns"] = function() return false end,
    } do
      it(how .. ", and not while that calls gpumem", function()
        local gpu, pool = set_up()
        local block = assert(pool:allocate(4))
        fill(block, 65, function()
          coroutine.wrap(function() assert(pool:stats()) end)()
          collectgarbage()
          assert(pool:stats())
          return ending()
        end)
        assert.equal("AAAA", block:read())
        assert(block:free())
        assert.no_leaks(pool)
        assert.no_findings(gpu)
      end)
    end

    it("when its function raises", function()
      local gpu, pool = set_up()
      local block = assert(pool:allocate(4))
      raises("stop", fill, block, 65, function() error("stop") end)
      assert(block:free())
      assert(pool:trim())
      assert.equal(0, pool:bytes_outstanding())
      assert.no_findings(gpu)
    end)
  end)
end)
