local gpumem = require "gpumem"
local support = require "spec.support"

local R, fails = gpumem.resource, support.fails

-- The guard is for devices that have no checks of their own.
describe("a guard", function()
  local device, guard

  local function poke(address, bytes)
    local stray <close> = assert(device:wrap(address, #bytes))
    assert(stray:write(bytes))
  end

  before_each(function()
    device = assert(gpumem.device(os.getenv("GPUMEM_DEVICE") == "cuda" and "cuda" or "cpu"))
    device:clear_findings()
    guard = R.guard(R.pool(device), { quarantine = "64KiB" })
  end)

  after_each(function()
    guard:close()
    device:clear_findings()
  end)

  it("fills new memory with junk", function()
    local block <close> = assert(guard:allocate(100))
    assert.equal(("\xCD"):rep(100), block:read())
  end)

  for where, offset in pairs { ["one byte past the end"] = 1001, ["before the start"] = -2 } do
    it("names the block that was written " .. where .. ", and still frees it", function()
      local block = assert(guard:allocate(1001, nil, "victim"))
      poke(block.ptr + offset, "!")
      local message = fails("OutOfBounds", block:free())
      assert.matches("1 byte was written outside block 'victim'", message)
      assert.same({ { kind = "OutOfBounds", message = message, tag = "victim", offset = offset,
        streams = { 0 } } }, device:findings())
      assert(guard:reap_pending())
      assert.same({ "freed", 0 }, { block.state, guard:bytes_outstanding() })
    end)
  end

  it("has a finding for an overrun of a block that the collector freed", function()
    poke(assert(guard:allocate(8, nil, "dropped")).ptr + 8, "1234")
    collectgarbage()
    assert.equal("dropped", device:findings()[1].tag)
    assert.is_true(device:synchronize())
  end)

  it("finds a write after the free when the block leaves quarantine", function()
    local block = assert(guard:allocate(4096, nil, "stale"))
    assert(block:free())
    poke(block.ptr + 100, "late")
    assert.same({}, device:findings())
    for _ = 1, 16 do
      local other <close> = assert(guard:allocate(4096))
      assert.is_true(#device:findings() > 0 or other.ptr ~= block.ptr)
    end
    local finding = device:findings()[1]
    assert.same({ "UseAfterFree", "stale", 100 }, { finding.kind, finding.tag, finding.offset })
    assert.matches("4 bytes were written to block 'stale'.* after its free", finding.message)
  end)

  for _, how in ipairs { "reap_pending", "trim", "close" } do
    it("checks its quarantine at " .. how, function()
      local block = assert(guard:allocate(16))
      assert(block:free())
      poke(block.ptr, "x")
      assert(guard[how](guard))
      assert.equal(1, #device:findings())
    end)
  end

  it("empties its quarantine rather than fail", function()
    local tight <close> = R.guard(R.budget(R.pool(device), 4096 + 512))
    assert(tight:allocate(4096):free())
    assert(tight:try_allocate(4096):free())
  end)

  it("passes on the failures that a faulty resource makes", function()
    local memory <close> = R.guard(R.faulty(R.pool(device), { every = 2 }))
    for _ = 1, 10 do
      local _ <close> = memory:try_allocate(1)
    end
    assert.equal(5, memory:stats().failures)
  end)

  it("waits for a block's finished uses before it reads the canaries", function()
    local sim = gpumem.simulator()
    local memory <close> = R.guard(R.pool(sim))
    local block = assert(memory:allocate(1))
    assert(memory:record_block_use(block, sim:stream()))
    assert.equal(1, support.calls_during(sim, function() block:free() end).cuStreamWaitEvent)
  end)

  it("still follows those uses if the driver first refuses the wait", function()
    local sim = gpumem.simulator()
    local guarded, reader = R.guard(R.pool(sim, { limit = "2MiB" })), sim:stream()
    local block <close>, copy = guarded:allocate(4), R.pool(sim):allocate(4, reader)
    assert(block:write "mine")
    assert(reader:use({ read = { block } }, function() return reader:copy(copy, block) end))
    assert(sim:inject { call = "cuStreamWaitEvent" })
    assert.is_nil(block:free())
    assert(guarded:allocate(4):write "next")
    assert.same({ "mine", {} }, { copy:read(), sim:findings() })
  end)

  it("shows quarantined blocks as pending, not live, to the resource below", function()
    local inner <close> = R.pool(device)
    local outer <close> = R.guard(inner, { redzone = 300 })
    assert(outer:allocate(100):free())
    assert.same({}, inner:live())
    assert.same({ 100, 100 + 2 * 512 },
      { outer:stats().pending_bytes, inner:stats().pending_bytes })
  end)
end)
