-- The checks as they apply to kernels. The PTX is by hand, so that these need no compiler.

local sim_support = require "spec.sim.support"
local support = require "spec.support"

local finds, finds_nothing = sim_support.finds, sim_support.finds_nothing

local PTX = [[
.version 7.0
.target sm_75
.address_size 64

// to[i * stride + shift] = from[i], in words
.visible .entry move(.param .u64 to, .param .u64 from, .param .u32 stride, .param .s32 shift) {
  .reg .b32 %r<8>;
  .reg .b64 %rd<8>;
  ld.param.u64 %rd1, [to];
  ld.param.u64 %rd2, [from];
  ld.param.u32 %r1, [stride];
  ld.param.s32 %r2, [shift];
  mov.u32 %r3, %tid.x;
  mov.u32 %r4, %ctaid.x;
  mov.u32 %r5, %ntid.x;
  mad.lo.s32 %r3, %r4, %r5, %r3;
  mad.wide.s32 %rd3, %r3, 4, %rd2;
  ld.global.u32 %r6, [%rd3];
  mad.lo.s32 %r7, %r3, %r1, %r2;
  mad.wide.s32 %rd4, %r7, 4, %rd1;
  st.global.u32 [%rd4], %r6;
  ret;
}

.visible .entry count(.param .u64 counter) {
  .reg .b64 %rd1;
  ld.param.u64 %rd1, [counter];
  red.global.add.u32 [%rd1], 1;
  ret;
}

// **table = 7
.visible .entry follow(.param .u64 table) {
  .reg .b64 %rd<3>;
  ld.param.u64 %rd1, [table];
  ld.global.u64 %rd2, [%rd1];
  st.global.u32 [%rd2], 7;
  ret;
}

.global .align 4 .u32 first[4];
.global .align 4 .u32 second[4];

// first[index] = 1
.visible .entry mark(.param .s32 index) {
  .reg .b32 %r1;
  .reg .b64 %rd1;
  ld.param.s32 %r1, [index];
  mov.u64 %rd1, first;
  mad.wide.s32 %rd1, %r1, 4, %rd1;
  st.global.u32 [%rd1], 1;
  ret;
}

.visible .entry forever() {
again:
  bra again;
}
]]

local SIGNATURES = {
  move = { "out", "in", "u32", "i32" }, count = { "inout" }, follow = { "in" }, forever = {},
  mark = { "i32" },
}

local function launch(device, stream, name, grid, threads, ...)
  local module = assert(device:load_ptx(PTX))
  local kernel = assert(module:kernel(name, SIGNATURES[name]))
  assert(stream:launch(kernel, { grid = grid, block = threads }, ...))
  return kernel
end

-- Blocks of 64 words side by side, all written.
local function neighbours(memory, ...)
  local blocks = {}
  for i, tag in ipairs { ... } do
    blocks[i] = assert(memory:allocate(256, nil, tag))
    assert(blocks[i]:write(("\0"):rep(256)))
    assert(i == 1 or blocks[i].ptr == blocks[i - 1].ptr + 256)
  end
  return table.unpack(blocks)
end

describe("a kernel's overrun", function()
  local function overrun(shift)
    return function(memory, one, _, sim)
      local _, to, from = neighbours(memory, "below", "to", "from")
      launch(sim, one, "move", 1, 64, to, from, 1, shift)
      return { one:synchronize() }
    end
  end

  it("into another of its arguments is a finding and an illegal address", function()
    local findings, result = sim_support.run({}, overrun(1))
    assert.same({ 1, "OutOfBounds", "to", 256 },
      { #findings, findings[1].kind, findings[1].tag, findings[1].offset })
    assert.matches("kernel 'move' on stream 1 %(%S+_spec.lua:%d+; block %(0,0,0%), "
      .. "thread %(63,0,0%), PTX line 21%) writes block 'to'", findings[1].message)
    assert.matches("ILLEGAL_ADDRESS %(700%).*'move'.*thread %(63,0,0%).*line 21",
      support.fails("Poisoned", table.unpack(result, 1, 3)))
  end)

  it("is found below the block too", function()
    finds({ kind = "OutOfBounds", tag = "to", offset = -4 }, { seeds = 3 }, overrun(-1))
  end)

  it("is not a step back from the end of a block, where its neighbour starts", function()
    finds_nothing({ seeds = 1 }, function(memory, one, _, sim)
      local from, to = neighbours(memory, "from", "to", "above")
      launch(sim, one, "move", 1, 1, to:slice(256, 0), from, 1, -1)
      assert(one:synchronize())
    end)
  end)

  it("of a module's variable names it", function()
    local expected = { kind = "OutOfBounds", tag = "first", offset = 16 }
    finds(expected, { seeds = 1 }, function(_, one, _, sim)
      launch(sim, one, "mark", 1, 1, 3)
      launch(sim, one, "mark", 1, 1, 4)
    end)
  end)

  it("passes on a simulator that is not strict, and lands in the neighbour", function()
    assert.same({ {}, "data" }, { sim_support.run({ strict = false }, function(memory, one, _, sim)
      local from, to = neighbours(memory, "from", "to")
      local above = memory:allocate(256)
      assert(from:write("data"))
      launch(sim, one, "move", 1, 1, to, from, 1, 64)
      assert(one:synchronize() and #sim:findings() == 0)
      local landed = above:read(4)
      assert(sim:clear_findings())
      return landed
    end) })
  end)

  it("still faults there when it leaves mapped memory", function()
    local _, result = sim_support.run({ strict = false }, overrun(1 << 28))
    assert.equal("Poisoned", result[3])
  end)

  it("is not a pointer that it read from memory, unless that block is freed", function()
    local function follow(freed)
      return function(memory, one, _, sim)
        local table_block, target = neighbours(memory, "table", "target")
        assert(table_block:write(string.pack("<i8", target.ptr)))
        assert(not freed or target:free())
        launch(sim, one, "follow", 1, 1, table_block)
        assert(one:synchronize() and (freed or target:read(4) == "\7\0\0\0"))
      end
    end
    finds_nothing({ seeds = 3 }, follow(false))
    finds({ kind = "UseAfterFree", tag = "target" }, { seeds = 3 }, follow(true))
  end)
end)

describe("kernels on two streams", function()
  local function interleave(second_shift)
    return function(memory, one, two, sim)
      local to, from = neighbours(memory, "to", "from")
      local _ = { launch(sim, one, "move", 2, 16, to, from, 2, 0),
        launch(sim, two, "move", 2, 16, to, from, 2, second_shift) }
      assert(sim:synchronize())
    end
  end

  it("may write alternate words of one block", function()
    finds_nothing({}, interleave(1))
  end)

  it("race if they write the same words, in one finding", function()
    finds({ kind = "Race", tag = "to", offset = 0, streams = { 1, 2 } }, {}, interleave(0))
  end)

  it("may both update a counter atomically, but not beside a plain access", function()
    local function count(reads_early)
      return function(memory, one, two, sim)
        local counter = neighbours(memory, "counter")
        local _ = { launch(sim, one, "count", 3, 40, counter),
          launch(sim, two, "count", 1, 8, counter) }
        assert(two:synchronize() and (not reads_early or counter:read(4)) and sim:synchronize())
        assert(string.unpack("<i4", counter:read(4)) == 128)
      end
    end
    finds_nothing({}, count(false))
    finds({ kind = "Race", tag = "counter", streams = { 1, 0 } }, {}, count(true))
  end)

  it("are found to outlive a block that was freed on the other", function()
    finds({ kind = "UseAfterFree", tag = "counter" }, {}, function(memory, one, _, sim)
      local counter = neighbours(memory, "counter")
      local _ = launch(sim, one, "count", 1, 1, counter)
      assert(counter:free())
    end)
  end)
end)

describe("a kernel's read of unwritten memory", function()
  it("names the first thread that loads no written byte", function()
    local expected = { kind = "UninitializedRead", tag = "from", offset = 20 }
    assert.matches("thread %(5,0,0%), PTX line 18%) reads block 'from'",
      finds(expected, {}, function(memory, one, _, sim)
        local to, from = memory:allocate(128, one), memory:allocate(128, one, "from")
        assert(from:write(("x"):rep(18)))
        launch(sim, one, "move", 1, 32, to, from, 1, 0)
      end))
  end)

  it("is told by the byte from what an earlier kernel wrote", function()
    local expected = { kind = "UninitializedRead", tag = "gaps", offset = 4 }
    finds(expected, {}, function(memory, one, _, sim)
      local from, gaps = neighbours(memory, "from"), memory:allocate(20000, one, "gaps")
      launch(sim, one, "move", 1, 64, gaps, from, 70, 0)
      assert(gaps:read(4) and gaps:read(4, 63 * 280) and gaps:read(8))
    end)
  end)
end)

describe("a kernel that never ends", function()
  it("times out", function()
    local child = support.lua(([[
      local gpumem = require "gpumem"
      for _, device in ipairs { gpumem.simulator(), (gpumem.device("cpu")) } do
        local stream = device:stream()
        assert(stream:launch(device:load_ptx(%q):kernel("forever", {}), { grid = 4, block = 64 }))
        print(select(2, stream:synchronize()))
      end
    ]]):format(PTX), support.sanitized and "GPUMEM_KERNEL_STEPS=1e5" or "GPUMEM_KERNEL_STEPS=1e6")
    local _, timeouts = child.stdout:gsub("LAUNCH_TIMEOUT %(702%)[^\n]*'forever'", "")
    assert.equal(2, timeouts, child.stderr)
  end)
end)
