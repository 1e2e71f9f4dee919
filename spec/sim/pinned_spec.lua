-- What the simulator finds in the host's use of pinned memory.

local gpumem = require "gpumem"
local sim_support = require "spec.sim.support"
local support = require "spec.support"

local R = gpumem.resource

-- Runs `body` with a pinned block and a device block, both written.
local function with_blocks(body)
  return function(memory, one, two, sim)
    local pinned <close> = R.pool(sim, { memory = "pinned" })
    local host <close> = pinned:allocate(64, one, "host")
    local card <close> = memory:allocate(64, one, "card")
    host:write(("h"):rep(64))
    card:write(("c"):rep(64))
    body(host, card, one, two, pinned)
    sim:synchronize()
  end
end

local function finds(expected, body)
  return sim_support.finds(expected, { seeds = 8 }, with_blocks(body))
end

local function finds_nothing(body)
  sim_support.finds_nothing({ seeds = 8 }, with_blocks(body))
end

describe("pinned memory on a simulator", function()
  it("is not there when the host reads it before the copy ends, and that is a race", function()
    local race = { kind = "Race", tag = "host", streams = { 1 } }
    local message = finds(race, function(host, card, one)
      one:copy(host, card)
      assert.equal("hhhh", host:read(4))
    end)
    assert.matches("the copy on stream 1 %(.*%) writes .* the read by the host %(.*pinned_spec",
      message)
    assert.matches("synchronize the stream", message)
  end)

  it("gives a copy the wrong bytes when the host reuses it early, and that is a race", function()
    finds({ kind = "Race", tag = "host", offset = 8 }, function(host, card, one)
      one:copy(card, host)
      host:write("new", 8)
      assert.equal("new", card:read(3, 8))
    end)
  end)

  it("races even if the copy happens to have run", function()
    finds({ kind = "Race" }, function(host, card, one, two)
      one:copy(host, card)
      for _ = 1, 5000 do two:delay(0) end
      two:synchronize()
      host:read()
    end)
  end)

  it("may be used after a wait, beside a copy that only reads, and away from one", function()
    finds_nothing(function(host, card, one, two, pinned)
      one:copy(card, host)
      assert.equal("hh", host:read(2))
      one:record():synchronize()
      one:copy(host:slice(0, 32), card:slice(0, 32))
      host:write("other half", 32)
      repeat until one:query()
      host:write("x")
      two:use({ read = { card }, write = { host } }, function() return two:copy(host, card) end)
      assert.equal("hh", host:read(2))
      assert.is_true(pinned:supports_block_use_tracking())
    end)
  end)

  it("is unwritten when new, and a copy carries that", function()
    finds({ kind = "UninitializedRead", tag = "new", offset = 4 }, function(_, _, one, _, pinned)
      local new <close> = pinned:allocate(16, one, "new")
      new:write("half")
      new:read()
    end)
    local carried = { kind = "UninitializedRead", tag = "host", offset = 0 }
    finds(carried, function(host, card, one, _, pinned)
      local new <close> = pinned:allocate(16, one, "new")
      one:copy(card, new)
      one:copy(host, card)
      one:synchronize()
      host:read()
    end)
  end)

  it("must not be freed under another stream's copy", function()
    finds({ kind = "UseAfterFree", tag = "host" }, function(host, card, _, two)
      two:copy(card, host)
      host:free()
    end)
  end)

  it("takes nothing of the card, and is gone with a poisoned context", function()
    local sim = gpumem.simulator { memory = "4MiB" }
    local host = assert(R.pool(sim, { memory = "pinned" }):allocate("16MiB"))
    local managed = assert(R.direct(sim, { memory = "managed" }):allocate("16MiB"))
    assert.equal(4 << 20, sim:info().free_bytes)
    support.fails("OutOfBounds", host:read(2, host.bytes - 1))
    gpumem.executor(sim):fault()
    assert.equal("poisoned", sim:health())
    support.fails("Poisoned", host:read(1))
    support.fails("Poisoned", managed:write("x"))
  end)
end)

describe("a kernel", function()
  local PTX = [[
.version 8.0
.target sm_75
.address_size 64
.visible .entry bump(.param .u64 p) {
  .reg .b64 %a<3>;
  .reg .b32 %r<2>;
  ld.param.u64 %a0, [p];
  mov.u32 %r0, %tid.x;
  mul.wide.u32 %a1, %r0, 4;
  add.u64 %a2, %a0, %a1;
  ld.global.u32 %r1, [%a2];
  add.u32 %r1, %r1, 1;
  st.global.u32 [%a2], %r1;
  ret;
}]]

  for _, kind in ipairs { "pinned", "managed" } do
    local function bump(device, threads)
      local block <close> = assert(R.pool(device, { memory = kind }):allocate(8))
      local stream <close> = device:stream()
      block:write(string.pack("I4I4", 1, 41))
      local kernel = device:load_ptx(PTX):kernel("bump", { "inout" })
      assert(stream:launch(kernel, { block = threads }, block))
      return stream:synchronize() and { string.unpack("I4I4", block:read()) }
    end

    it(("reaches %s memory, within its block"):format(kind), function()
      assert.same({ 2, 42, 9 }, bump(gpumem.device("cpu"), 2))
      local sim = gpumem.simulator()
      assert.same({ { 2, 42, 9 }, {} }, { bump(sim, 2), sim:findings() })
      assert.is_nil(bump(sim, 3))
      assert.same({ "OutOfBounds", 8 }, { sim:findings()[1].kind, sim:findings()[1].offset })
    end)
  end
end)
