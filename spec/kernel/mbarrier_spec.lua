local helpers = require "spec.kernel.helpers"

local GATE = ".shared .align 8 .b64 gate;"

describe("an mbarrier", function()
  -- One thread runs the steps. Gives the parity of the phase after each, as a string of digits.
  local function phases(count, steps)
    local lines = { ("mbarrier.init.shared.b64 [gate], %d;"):format(count) }
    for i, step in ipairs(steps) do
      lines[i + 1] = step .. [[; mbarrier.test_wait.parity.shared.b64 %p0, [gate], 0;
        selp.u32 %r0, 49, 48, %p0; st.u8 [%out+]] .. i - 1 .. "], %r0;"
    end
    local ptx = helpers.test_ptx({ "out" }, table.concat(lines, "\n"), GATE)
    local device = helpers.recent_device(pending)
    return assert(helpers.run_test(device, ptx, { block = 1 }, ("?"):rep(#steps)))[1]
  end

  local ARRIVE = "mbarrier.arrive.shared.b64 _, [gate]"

  it("completes a phase when the expected arrivals have come", function()
    assert.equal("00110", phases(3, { ARRIVE, ARRIVE, ARRIVE, ARRIVE .. ", 2", ARRIVE }))
  end)

  it("expects fewer after a drop", function()
    local drop = "mbarrier.arrive_drop.shared.b64 _, [gate]"
    assert.equal("0101", phases(2, { drop, ARRIVE, ARRIVE, ARRIVE }))
  end)

  it("also waits for the bytes of its transactions", function()
    local complete = "mbarrier.complete_tx.shared.b64 [gate], "
    assert.equal("00001", phases(1, {
      "mbarrier.expect_tx.shared.b64 [gate], 8", complete .. 12,
      "mbarrier.arrive.expect_tx.shared.b64 _, [gate], 16", complete .. 11, complete .. 1,
    }))
  end)

  it("counts the arrival of asynchronous copies only with .noinc", function()
    local copies = "cp.async.mbarrier.arrive%s.shared.b64 [gate]"
    assert.equal("01", phases(1, { copies:format "", copies:format ".noinc" }))
  end)

  it("tells how many were pending before an arrival", function()
    local ptx = helpers.test_ptx({ "out" }, [[
      mbarrier.init.shared.b64 [gate], 9; mbarrier.arrive.shared.b64 _, [gate], 2;
      mbarrier.arrive.noComplete.shared.b64 %d0, [gate], 3;
      mbarrier.pending_count.b64 %r0, %d0; st.u32 [%out], %r0;]], GATE)
    local device = helpers.recent_device(pending)
    local after = assert(helpers.run_test(device, ptx, { block = 1 }, "????"))
    assert.same({ 7 }, helpers.unpack_all("I4", after[1]))
  end)

  it("holds the threads of several warps together, round after round", function()
    local wait = [[{ mbarrier.arrive.b64 %d1, [%d0];
      again: mbarrier.try_wait.b64 %p1, [%d0], %d1; @!%p1 bra again; }]]
    local ptx = helpers.test_ptx({ "out" }, [[
      .shared .u32 ring[70];
      cvta.shared.u64 %d0, gate; setp.eq.u32 %p0, %t, 0; @%p0 mbarrier.init.b64 [%d0], 70;
      bar.sync 0;
      add.u32 %r1, %t, 33; rem.u32 %r1, %r1, 70; mov.u32 %r0, %t; mov.u32 %r2, 5;
      round: st.shared.u32 ring[%t], %r0;]] .. wait .. "ld.shared.u32 %r0, ring[%r1];" .. wait .. [[
      sub.u32 %r2, %r2, 1; setp.ne.u32 %p0, %r2, 0; @%p0 bra round;
      mad.wide.u32 %d2, %t, 4, %out; st.u32 [%d2], %r0;]], GATE)
    local device = helpers.recent_device(pending)
    local after = assert(helpers.run_test(device, ptx, { block = 70 }, ("?"):rep(280)))
    for i, value in ipairs(helpers.unpack_all("I4", after[1])) do
      assert.equal((i - 1 + 5 * 33) % 70, value)
    end
  end)

  it("faults on what the ISA leaves undefined", function()
    local start = "mbarrier.init.shared.b64 [gate], 2;"
    for body, text in pairs {
      ["mbarrier.init.shared.b64 [gate], 0;"] = "the count must be from 1",
      ["mbarrier.init.b64 [%out], 1;"] = "needs shared memory",
      [start .. ARRIVE .. ", 3;"] = "more arrivals than it expects",
      [start .. "mbarrier.inval.shared.b64 [gate];" .. ARRIVE .. ";"] = "not initialized",
      [start .. "mbarrier.arrive.noComplete.shared.b64 _, [gate], 2;"] = "completes the phase",
      [start .. "mbarrier.expect_tx.shared.b64 [gate], 1048576;"] = "the transaction count",
    } do
      helpers.faults(text, 1, body, GATE)
    end
  end)
end)
