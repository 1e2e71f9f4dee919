-- gpumem.h, through host_calls.c. On the stand-in driver, a missing wait is a finding.

local gpumem = require "gpumem"
local helpers = require "spec.kernel.helpers"
local support = require "spec.support"

local ON_GPU, ON_HOST, READ, WRITE = 1, 2, 1, 2
local MODULE = support.prefix .. "/spec/host/host_calls.so"

local open, why_not = package.loadlib(MODULE, "luaopen_host_calls")
if not open then
  return it("gpumem.h", function()
    assert.is_nil(io.open(MODULE), why_not)
    support.skip(pending, "tool", "this build has no host_calls.so")
  end)
end

local host = open()
local backend = assert(support.device():info()).backend

local function words(...)
  return string.pack(("I4"):rep(select("#", ...)), ...)
end

describe("a host program", function()
  local device, exec, memory, add

  local function increment(storage)
    assert(exec:launch(add, { grid = 1, block = 32 }, storage.byte_len // 4, 1, storage))
  end

  local function open_device(new)
    device = new
    memory = assert(gpumem.resource.pool(device))
    exec = assert(gpumem.executor(device, { resource = memory }))
    add = helpers.add_kernel(device)
  end

  if backend == "cuda" then
    setup(host.open_gpu)
    teardown(host.close_gpu)
  end

  before_each(function()
    open_device(support.device(5))
  end)

  describe("that shares a resource with scripts", function()
    local R, OK, OUT_OF_BUDGET, IN_USE, POISONED = gpumem.resource, 0, 2, 5, 6

    for name, make in pairs {
      pool = R.pool,
      async = R.async,
      direct = R.direct,
      guard = function(on) return R.guard(R.pool(on), { quarantine = 2048 }) end,
    } do
      it("allocates from a script's " .. name .. ", under its budget and in its log", function()
        local sink = gpumem.sink.memory()
        local shared <close> = R.logging(R.budget(make(device), 1024), sink)
        local handle = host.take(shared)
        for _ = 1, 5 do
          local pointer = host.allocate(handle, 1024)
          assert.equal(0, tonumber(("%p"):format(pointer):sub(-2), 16))
          support.fails("OutOfBudget", shared:allocate(1))
          assert.equal(OK, host.free(handle, pointer))
          local block <close> = assert(shared:allocate(1024))
          assert(block:write "mine")
          assert.equal(OUT_OF_BUDGET, select(2, host.allocate(handle, 1)))
        end
        assert.same({ "C", OK }, { sink:snapshot()[1].tag, host.close(handle) })
      end)
    end

    it("gets one handle however often it asks, which outlives the script's", function()
      local pool = R.pool(device)
      local handle = host.take(pool)
      assert.equal(handle, host.take(pool))
      assert.equal(pool, host.give(handle))
      local pointer = host.allocate(handle, 8)
      pool:close()
      collectgarbage()
      assert.same({ OK, IN_USE, OK, OK },
        { host.close(handle), host.close(handle), host.free(handle, pointer), host.close(handle) })
    end)

    it("has the same named devices as they do", function()
      local pool <close> = host.give "sim"
      local stream <close> = gpumem.device("sim"):stream()
      assert(assert(pool:allocate(8, stream)):free())
    end)

    it("is told what is no resource", function()
      support.raises("gpumem.resource expected, got gpumem.device", host.take, device)
      support.raises("the resource is NULL", host.give, nil)
    end)

    it("can free and close after a fault", function()
      local broken = gpumem.simulator()
      local handle = host.take(R.pool(broken))
      local pointer, faulting = host.allocate(handle, 8, true), gpumem.executor(broken)
      assert(faulting:fault "trap" and faulting:flush())
      assert.equal("poisoned", (broken:health()))
      assert.equal(POISONED, select(2, host.allocate(handle, 8)))
      host.free(handle, pointer)
      assert.equal(OK, host.close(handle))
    end)
  end)

  after_each(function()
    exec:close()
    assert.same({}, device:findings())
  end)

  it("is told where a block, a slice and a view are", function()
    local block <close> = assert(memory:allocate(1024))
    local storage <close> = assert(exec:upload { 1, 2, 3, 4 })
    local view <close> = assert(storage:view { offset = 4, shape = 2 })
    local on_gpu = backend == "cuda"
    local data, bytes, place, ordinal, has_stream = host.describe(block, WRITE)
    assert.same({ 1024, on_gpu and ON_GPU or ON_HOST, 0, on_gpu },
      { bytes, place, ordinal, has_stream })
    assert.equal(on_gpu, data == block.ptr)
    assert(block:write("abcdefgh"))
    assert.equal("cde", host.read(block:slice(2, 3)))
    assert.equal(string.pack("ff", 2, 3), host.read(view))
    assert.equal("", host.read(assert(exec:storage(0))))
  end)

  for _, choice in ipairs {
    { false, "on the memory's stream" },
    { true, "on its own stream" },
    { 1, "on CU_STREAM_LEGACY" },
  } do
    local own_stream, where = table.unpack(choice)

    it("works between the operations on storage, " .. where, function()
      local other <close> = assert(gpumem.executor(device))
      local from <close> = assert(exec:upload({ 1, 2 }, { dtype = "u32" }))
      local to <close> = assert(other:storage(2, "u32"))
      assert(exec.stream:delay(2))
      increment(from)
      assert(host.copy(to, from, own_stream))
      assert(from:fill(0))
      increment(to)
      assert.equal(words(3, 4), host.read(to, own_stream))
      assert.same({ 0, 0 }, from:read())
    end)

    it("works between the finished uses of blocks, " .. where, function()
      local first, second = assert(device:stream()), assert(device:stream())
      local from <close> = assert(memory:allocate(8))
      local to <close> = assert(memory:allocate(8, first))
      assert(second:delay(2))
      assert(second:use({ write = { from } }, function() second:write(from, words(1, 2)) end))
      assert(host.copy(to, from, own_stream))
      assert(second:use({ write = { from, to } }, function()
        second:fill(from, 0)
        second:launch(add, { grid = 1, block = 32 }, 2, 1, to)
      end))
      assert.same({ words(0, 0), words(2, 3) }, { from:read(), to:read() })
    end)
  end

  it("keeps memory that a script closes during a use", function()
    local from = assert(exec:upload({ 7 }, { dtype = "u32" }))
    local to = assert(memory:allocate(4))
    assert(host.copy(to, from, true, function()
      from:close()
      assert(to:free())
      assert.equal(2, memory:stats().live_blocks)
    end))
    assert.equal(0, memory:stats().live_blocks)
  end)

  it("ends its uses when it raises, and initializes nothing", function()
    local from, to = assert(exec:upload { 1 }), assert(exec:storage(1))
    support.raises("stop", host.copy, to, from, true, function() error("stop") end)
    assert.same({ "uninitialized", 1, 1 }, { to:state(), to:owner_count(), from:owner_count() })
    assert.same({ 1 }, from:read())
  end)

  it("spoils nothing when the collector ends the use of a coroutine that died", function()
    local from, to = assert(exec:upload { 1 }), assert(memory:allocate(4))
    local dead = { coroutine.create(host.copy) }
    assert.is_false((coroutine.resume(dead[1], to, from, true, error)))
    assert(to:write("kept"))
    dead[1] = nil
    collectgarbage()
    assert.same({ "kept", 1 }, { to:read(), from:owner_count() })
    assert(to:free())
    assert.equal(1, memory:stats().live_blocks)
  end)

  it("is refused what an operation would be refused", function()
    local fresh <close>, block = assert(exec:storage(2)), assert(memory:allocate(4))
    local one <close> = assert(exec:upload { 1 })
    helpers.fails("FailedPrecondition", "is uninitialized", host.read(fresh))
    helpers.fails("FailedPrecondition", "partial view", host.copy(fresh:view { shape = 1 }, one))
    assert(block:free())
    helpers.fails("UseAfterFree", "has been freed", host.read(block))
    local plan <close>, output = assert(exec:capture(function()
      helpers.fails("FailedPrecondition", "capture", host.read(one))
      return exec:silu(one)
    end))
    helpers.fails("FailedPrecondition", "submit its plan", host.read(output))
    assert(plan:submit())
    assert.equal(4, #host.read(output))
  end)

  it("raises on misuse, and blames the right argument", function()
    local storage = assert(exec:upload { 1 })
    support.raises("#2", host.copy, storage, "text")
    support.raises("gpumem.block or gpumem.storage expected, got gpumem.device", host.read, device)
    support.raises("got FILE*", host.read, io.stdout)
    support.raises("gpumem.device expected, got table", host.wrap, {}, ON_HOST, 256, 4)
    support.raises("open use expected", host.end_use, storage)
    support.raises("no gpumem_access", host.describe, storage, 0)
    support.raises("no gpumem_place", host.wrap, device, 0, 256, 4)
    support.raises("the stack is empty", host.end_use)
    storage:close()
    support.raises("closed gpumem.storage", host.describe, storage, READ)
  end)

  it("lends memory, and gets it back after the work on its block", function()
    local block, receipt = assert(host.lend(device, words(1, 2, 3), "frame"))
    assert.same({ "frame", 12, words(1, 2, 3) }, { block.tag, block.bytes, block:read() })
    helpers.fails("InvalidArgument", "the host program's to free", block:free())
    local stream <close> = assert(device:stream())
    assert(stream:delay(2))
    assert(stream:launch(add, { grid = 1, block = 32 }, 3, 10, block))
    assert.equal(0, host.releases(receipt))
    block:close()
    block:close()
    assert.same({ 1, words(11, 12, 13) }, { host.releases(receipt) })
  end)

  it("gets lent memory back only after storage, recorded work and plans", function()
    local block, receipt = assert(host.lend(device, words(1)))
    local storage = assert(exec:adopt(block, { dtype = "u32" }))
    local plan = assert(exec:capture(function() increment(storage) end))
    assert(plan:submit())
    increment(storage)
    for _, holder in ipairs { block, storage, plan } do
      holder:close()
      assert.equal(0, host.releases(receipt))
    end
    assert(exec:flush())
    assert.same({ 1, words(3) }, { host.releases(receipt) })
  end)

  it("gets back what a script dropped", function()
    local receipt = select(2, assert(host.lend(device, "abcd")))
    collectgarbage()
    assert.same({ 1, "abcd" }, { host.releases(receipt) })
  end)

  it("gets memory back at once if lending it fails or raises", function()
    local closed = gpumem.simulator()
    closed:close()
    collectgarbage()
    local before = host.loans()
    support.raises("#1", host.lend, "no device", "abcd")
    support.raises("gpumem.device expected, got FILE*", host.lend, io.stdout, "abcd")
    support.raises("closed gpumem.device", host.lend, closed, "abcd")
    local wrong = backend == "cuda" and { gpumem.simulator(), "abcd" } or { device, "" }
    support.fails("InvalidArgument", host.lend(table.unpack(wrong)))
    assert.equal(before, host.loans())
  end)

  it("cannot lend memory that the device could not use", function()
    local place = backend == "cuda" and ON_GPU or ON_HOST
    helpers.fails("InvalidArgument", "cannot wrap memory on", host.wrap(device, 3 - place, 256, 4))
    for _, range in ipairs { { 0, 4 }, { 256, 0 }, { 256, -1 }, { -256, 4 } } do
      helpers.fails("InvalidArgument", "cannot wrap", host.wrap(device, place, table.unpack(range)))
    end
    helpers.fails("InvalidArgument", "aligned", host.wrap(gpumem.simulator(), ON_HOST, 260, 4))
  end)

  if backend == "sim" then
    it("has its memory guarded from a kernel's overrun, and gets it back after a fault", function()
      local block, receipt = assert(host.lend(device, words(1, 2), "frame"))
      local stream <close> = assert(device:stream())
      assert(stream:launch(add, { grid = 1, block = 32 }, 3, 1, block))
      support.fails("Poisoned", stream:synchronize())
      local finding = device:findings()[1]
      assert.same({ "OutOfBounds", "frame", 8 }, { finding.kind, finding.tag, finding.offset })
      device:clear_findings()
      support.fails("Poisoned", host.read(block))
      support.fails("Poisoned", host.lend(device, "abcd"))
      block:close()
      assert.equal(1, host.releases(receipt))
    end)

    it("has its read of unwritten bytes found", function()
      local block <close> = assert(memory:allocate(4, nil, "fresh"))
      assert(host.read(block))
      assert.equal("UninitializedRead", device:findings()[1].kind)
      device:clear_findings()
    end)

    it("loses no memory and shows no wrong data, whichever driver call fails", function()
      local failures = 0
      for after = 0, 80 do
        open_device(support.device(after))
        local block, receipt = assert(host.lend(device, words(5)))
        local to = assert(exec:upload({ 0 }, { dtype = "u32" }))
        assert(device:inject { after = after })
        local copied = host.copy(to, block)
        block:close()
        local result = to:read()
        failures = failures + (copied and result and 0 or 1)
        assert.is_true(not (copied and result) or result[1] == 5)
        assert.is_true(copied and result ~= nil or after < 80)
        to:close()
        assert.same({ 1, 0, {} },
          { host.releases(receipt), memory:stats().live_blocks, device:findings() })
      end
      assert.is_true(failures > 10)
    end)
  end
end)
