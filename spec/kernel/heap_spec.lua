local helpers = require "spec.kernel.helpers"

local HEAP = [[
.extern .func (.param .b64 address) malloc(.param .b64 bytes);
.extern .func free(.param .b64 address);]]

local function malloc(register, bytes)
  return ("{ .param .b64 n; .param .b64 p; st.param.b64 [n], %s; call (p), malloc, (n);"
    .. " ld.param.b64 %s, [p]; }"):format(bytes, register)
end

local function free(value)
  return ("{ .param .b64 p; st.param.b64 [p], %s; call free, (p); }"):format(value)
end

describe("malloc in a kernel", function()
  local function run(device, shape, body, data)
    return assert(helpers.run_test(device, helpers.test_ptx({ "out" }, body, HEAP), shape, data))[1]
  end

  it("gives each thread aligned memory of its own, which another module can use", function()
    local device, shape = helpers.recent_device(pending), { grid = 3, block = 50 }
    local own = "mad.lo.u32 %r0, %b, 50, %t; mad.wide.u32 %d0, %r0, 8, %out;"
    local pointers = run(device, shape, own .. malloc("%d1", 20)
      .. "st.u32 [%d1+16], %r0; st.u64 [%d0], %d1;", ("\0"):rep(1200))
    for _, pointer in ipairs(helpers.unpack_all("i8", pointers)) do
      assert.equal(0, pointer % 16)
    end
    local values = run(device, shape, own .. "ld.u64 %d1, [%d0]; ld.global.u32 %d2, [%d1+16];"
      .. "st.u64 [%d0], %d2;" .. free "%d1" .. free(0), pointers)
    for i, value in ipairs(helpers.unpack_all("i8", values)) do
      assert.equal(i - 1, value)
    end
  end)

  it("gives NULL when the 8 MiB heap is full, and reuses what is freed", function()
    local after = run(helpers.recent_device(pending), { block = 1 }, table.concat {
      malloc("%d0", 5 << 20), malloc("%d1", 5 << 20), malloc("%d2", -1), free "%d0",
      malloc("%d3", 5 << 20), free "%d3",
      "st.v2.u64 [%out], {%d0, %d1}; st.v2.u64 [%out+16], {%d2, %d3};",
    }, ("\0"):rep(32))
    local first, second, huge, again = string.unpack("i8i8i8i8", after)
    assert.same({ true, 0, 0, true }, { first ~= 0, second, huge, again ~= 0 })
  end)

  it("faults on an overrun, a use after free and a bad free", function()
    local start = malloc("%d0", 20) .. malloc("%d1", 20)
    for body, text in pairs {
      ["st.u32 [%d0+20], 0;"] = "past the end of a block from malloc",
      ["st.u8 [%d1+-1], 0;"] = "past the end of a block from malloc",
      [free "%d0" .. malloc("%d2", 20) .. "ld.u32 %r0, [%d0];"] = "one that was freed",
      [free "%d0" .. free "%d0"] = "was already freed",
      ["add.u64 %d0, %d0, 16;" .. free "%d0"] = "not from malloc",
      [free "%out"] = "not from malloc",
    } do
      helpers.faults(text, 1, start .. body, HEAP)
    end
  end)
end)
