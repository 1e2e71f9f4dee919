local helpers = require "spec.kernel.helpers"
local matrices = require "spec.kernel.matrices"

local TYPES, WARP = matrices.TYPES, { block = 32 }

describe("wmma", function()
  -- The matrix as it lies in memory, with `padding` zeros after each row or column.
  local function stored(matrix, type, layout, padding)
    local by_rows = layout == "row"
    local length = by_rows and matrix.columns or matrix.rows
    local stride = length + padding
    return matrices.pack(type, stride * (by_rows and matrix.rows or matrix.columns), function(i)
      local major, minor = i // stride, i % stride
      return minor >= length and 0 or by_rows and matrix[major][minor] or matrix[minor][major]
    end), stride
  end

  local function check(device, shape, input, sum, layouts, is_padded)
    local m, n, k = matrices.dimensions(shape)
    local given = { a = matrices.random(m, k, input), b = matrices.random(k, n, input) }
    given.c = matrices.random(m, n, sum)
    given.d = matrices.product(given.a, given.b, given.c, input == "b1")
    local lines, data, lists = {}, {}, {}
    for i, name in ipairs { "a", "b", "c", "d" } do
      local type, matrix, stride = i <= 2 and input or sum, given[name]
      local elements = i <= 2 and type == "f16" and 16 or matrix.rows * matrix.columns // 32
      lines[#lines + 1], lists[name] = matrices.registers("r" .. name, type, elements)
      data[i], stride = stored(matrix, type, layouts[i], is_padded and 256 // TYPES[type].bits or 0)
      local words = ("%s.sync.aligned.%s.%s.%s"):format(name, layouts[i], shape, type)
      local tail = is_padded and ", " .. stride or ""
      if name == "d" then
        lines[#lines + 1] = ("wmma.mma%s.sync.aligned.%s.%s.%s.%s%s.%s %s, %s, %s, %s;"):format(
          input == "b1" and ".xor.popc" or "", layouts[1], layouts[2], shape, sum,
          input == "f16" and "" or ("." .. input):rep(2), sum, lists.d, lists.a, lists.b, lists.c)
        lines[#lines + 1] = ("wmma.store.%s [%%md], %s%s;"):format(words, lists.d, tail)
      else
        lines[#lines + 1] = ("wmma.load.%s %s, [%%m%s]%s;"):format(words, lists[name], name, tail)
      end
    end
    local ptx = helpers.test_ptx({ "ma", "mb", "mc", "md" }, table.concat(lines, "\n"))
    local after = assert(helpers.run_test(device, ptx, WARP, data[1], data[2], data[3],
      ("\0"):rep(#data[4])))
    assert.is_true(after[4] == data[4], ptx)
  end

  local WIDE = "m16n16k16 m8n32k16 m32n8k16"
  for _, case in ipairs {
    { "f16", "f16", WIDE }, { "f16", "f32", WIDE }, { "bf16", "f32", WIDE }, { "s8", "s32", WIDE },
    { "u8", "s32", WIDE }, { "tf32", "f32", "m16n16k8" }, { "f64", "f64", "m8n8k4" },
    { "s4", "s32", "m8n8k32" }, { "u4", "s32", "m8n8k32" }, { "b1", "s32", "m8n8k128" },
  } do
    local input, sum, shapes = table.unpack(case)
    it(("multiplies %s into %s in every shape and layout"):format(input, sum), function()
      math.randomseed(1)
      local device = helpers.recent_device(pending)
      for shape in shapes:gmatch "%S+" do
        for choice = 0, 7 do
          local function layout(bit) return choice >> bit & 1 == 0 and "row" or "col" end
          local layouts = { layout(0), layout(1), layout(2), layout(0) }
          if TYPES[input].bits < 8 then
            layouts[1], layouts[2] = "row", "col"
          end
          check(device, shape, input, sum, layouts, choice % 3 == 0)
        end
      end
    end)
  end

  it("faults when a matrix overruns its block", function()
    helpers.faults("an illegal address", 32,
      "wmma.load.c.sync.aligned.row.m16n16k16.f16 {%r0, %r1, %r2, %r3}, [%out];")
  end)
end)

describe("mma", function()
  -- A warp's fragments, lane after lane. `place` has the ISA's row and column of element i of the
  -- lane with that groupID and threadID_in_group.
  local function fragments(matrix, type, place)
    local each = matrix.rows * matrix.columns // 32
    return matrices.pack(type, 32 * each, function(index)
      local lane = index // each
      local row, column = place(lane >> 2, lane & 3, index % each)
      return matrix[row][column]
    end)
  end

  local function places(type)
    local run = math.max(32 // TYPES[type].bits, 1)
    local function a(group, thread, i)
      return group + i // run % 2 * 8, i // (2 * run) * 4 * run + thread * run + i % run
    end
    local function b(group, thread, i) return i // run * 4 * run + thread * run + i % run, group end
    return a, b, function(group, thread, i) return group + i // 2 * 8, thread * 2 + i % 2 end
  end

  -- Runs the instruction on fragments that each lane loads from its part of `data`.
  local function run(device, opcode, types, data, tail)
    local lines, lists, stores = {}, {}, nil
    for i, name in ipairs { "a", "b", "c" } do
      local size
      lines[#lines + 1], lists[i], size =
        matrices.registers("r" .. name, types[i], #data[i] // 4 // TYPES[types[i]].bits)
      lines[#lines + 1] = ("mad.wide.u32 %%d0, %%t, %d, %%m%s;"):format(#data[i] // 32, name)
      stores = {}
      for j = 0, #data[i] // 32 // size - 1 do
        lines[#lines + 1] = ("ld.b%d r%s%d, [%%d0+%d];"):format(8 * size, name, j, j * size)
        stores[j + 1] = ("st.b%d [%%d0+%d], rc%d;"):format(8 * size, j * size, j)
      end
    end
    lines[#lines + 1] = ("%s %s, %s%s;"):format(opcode, lists[3], table.concat(lists, ", "),
      tail or "")
    local ptx = helpers.test_ptx({ "ma", "mb", "mc" },
      table.concat(lines, "\n") .. table.concat(stores, "\n"))
    return assert(helpers.run_test(device, ptx, WARP, table.unpack(data)))[3]
  end

  for _, case in ipairs {
    { "f16", "f16", "f16", "m16n8k8 m16n8k16" }, { "f16", "f16", "f32", "m16n8k8 m16n8k16" },
    { "bf16", "bf16", "f32", "m16n8k8 m16n8k16" }, { "tf32", "tf32", "f32", "m16n8k4 m16n8k8" },
    { "e4m3", "e5m2", "f32", "m16n8k16 m16n8k32" },
    { "f64", "f64", "f64", "m8n8k4 m16n8k4 m16n8k8 m16n8k16" },
    { "s8", "u8", "s32", "m8n8k16 m16n8k16 m16n8k32" },
    { "u4", "s4", "s32", "m8n8k32 m16n8k32 m16n8k64" },
    { "b1", "b1", "s32", "m8n8k128 m16n8k128 m16n8k256" },
  } do
    local left, right, sum, shapes = table.unpack(case)
    it(("multiplies %s by %s into %s in every shape"):format(left, right, sum), function()
      math.randomseed(2)
      local device, in_a, in_b, in_c = helpers.recent_device(pending), places(left)
      for shape in shapes:gmatch "%S+" do
        local m, n, k = matrices.dimensions(shape)
        local a, b = matrices.random(m, k, left), matrices.random(k, n, right)
        local c = matrices.random(m, n, sum)
        local opcode = ("mma.sync.aligned.%s.row.col.%s.%s.%s.%s%s"):format(shape, sum, left, right,
          sum, left == "b1" and ".and.popc" or "")
        local d = run(device, opcode, case,
          { fragments(a, left, in_a), fragments(b, right, in_b), fragments(c, sum, in_c) })
        assert.is_true(d == fragments(matrices.product(a, b, c), sum, in_c), opcode)
      end
    end)
  end

  -- 0xD keeps units 1 and 3 of every four, and 0xE the second tf32 of every two.
  for _, case in ipairs {
    { "f16", "f16", "f32", "m16n8k32", "0xDDDDDDDD", 1 },
    { "tf32", "tf32", "f32", "m16n8k8", "0xEEEEEEEE", 1 },
    { "s8", "s8", "s32", "m16n8k64", "0xDDDDDDDD", 1 },
    { "s4", "s4", "s32", "m16n8k128", "0xDDDDDDDD", 2 },
  } do
    local type, _, sum, shape, metadata, unit = table.unpack(case)
    it(("spreads a sparse matrix of %s as its metadata says"):format(type), function()
      math.randomseed(3)
      local m, n, k = matrices.dimensions(shape)
      local kept, b = matrices.random(m, k // 2, type), matrices.random(k, n, type)
      local c, in_a, in_b, in_c = matrices.random(m, n, sum), places(type)
      local a = matrices.matrix(m, k, function(row, column)
        return column // unit % 2 * kept[row][column // (2 * unit) * unit + column % unit]
      end)
      local opcode = ("mma.sp.sync.aligned.%s.row.col.%s.%s.%s.%s"):format(shape, sum, type, type,
        sum)
      local d = run(helpers.recent_device(pending), opcode, case,
        { fragments(kept, type, in_a), fragments(b, type, in_b), fragments(c, sum, in_c) },
        ", " .. metadata .. ", 0")
      assert.is_true(d == fragments(matrices.product(a, b, c), sum, in_c))
    end)
  end

  it("wraps an integer sum, or clamps it with .satfinite", function()
    local data = { ("\1"):rep(128), ("\1"):rep(128), string.pack("i4", 0x7FFFFFFF):rep(64) }
    for modifier, sum in pairs { [""] = -0x80000000 + 15, [".satfinite"] = 0x7FFFFFFF } do
      local opcode = ("mma.sync.aligned.m8n8k16.row.col%s.s32.s8.s8.s32"):format(modifier)
      local d = run(helpers.recent_device(pending), opcode, { "s8", "s8", "s32" }, data)
      assert.equal(sum, (string.unpack("i4", d)))
    end
  end)

  it("rounds f64 as it is told to", function()
    local tiny = string.pack("d", 2 ^ -40):rep(32)
    for rounding, sum in pairs { rn = 1, rp = 1 + 4 * 2 ^ -52 } do
      local opcode = "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64." .. rounding
      local d = run(helpers.recent_device(pending), opcode, { "f64", "f64", "f64" },
        { tiny, tiny, string.pack("d", 1):rep(64) })
      assert.equal(sum, (string.unpack("d", d)))
    end
  end)

  local SMALL = "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%r0, %r1}, {%t}, {%t}, {0, 0};"

  it("faults in a warp that lacks some threads", function()
    helpers.faults("needs all 32 threads of a warp, and this warp has 8", 40, SMALL)
  end)

  it("reports a deadlock when some threads go elsewhere", function()
    helpers.faults("some never come", 32, "setp.lt.u32 %p0, %t, 9; @%p0 " .. SMALL .. "bar.sync 0;")
  end)

  it("faults on a sparsity selector that the shape lacks", function()
    helpers.faults("must be a constant below 2", 32, [[
      mma.sp.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32
        {%r0, %r1, %r2, %r3}, {%t, %t}, {%t, %t}, {0, 0, 0, 0}, %t, 2;]])
  end)
end)

describe("ldmatrix and stmatrix", function()
  local function counting(place)
    local values = {}
    for i = 0, 255 do
      values[i + 1] = place(i // 64, i // 8 % 8, i % 8)
    end
    return values
  end

  -- Fills four tiles with 0 to 255, runs `body` with %r4 at row %t, and reads the tiles back.
  local function tiles_after(body)
    local input = counting(function(tile, row, column) return tile * 64 + row * 8 + column end)
    local device = helpers.recent_device(pending)
    local after = assert(helpers.run_test(device, helpers.test_ptx({ "data" }, [[
      .shared .align 16 .b8 tiles[512];
      mad.wide.u32 %d0, %t, 16, %data; mov.u32 %r4, tiles; mad.lo.u32 %r4, %t, 16, %r4;
      ld.v4.b32 {%r0, %r1, %r2, %r3}, [%d0]; st.shared.v4.b32 [%r4], {%r0, %r1, %r2, %r3};
      bar.sync 0;]] .. body .. [[bar.sync 0;
      ld.shared.v4.b32 {%r0, %r1, %r2, %r3}, [%r4]; st.v4.b32 [%d0], {%r0, %r1, %r2, %r3};]]),
      WARP, string.pack(("I2"):rep(256), table.unpack(input))))
    return helpers.unpack_all("I2", after[1])
  end

  local LOAD = "ldmatrix.sync.aligned.m8n8.x4%s.shared.b16 {%%r0, %%r1, %%r2, %%r3}, [%%r4];"
    .. "bar.sync 0;"
  local STORE = "stmatrix.sync.aligned.m8n8.x4%s.shared.b16 [%%r4], {%%r0, %%r1, %%r2, %%r3};"
  local TRANSPOSED = counting(function(tile, row, column) return tile * 64 + column * 8 + row end)

  it("give each lane two neighbours of each tile", function()
    local expected = counting(function(quarter, row, i)
      return i // 2 * 64 + (quarter * 8 + row) * 2 + i % 2
    end)
    assert.same(expected,
      tiles_after(LOAD:format "" .. "st.shared.v4.b32 [%r4], {%r0, %r1, %r2, %r3};"))
  end)

  it("transpose on the way in, on the way out, or with movmatrix between", function()
    assert.same(TRANSPOSED, tiles_after(LOAD:format ".trans" .. STORE:format ""))
    assert.same(TRANSPOSED, tiles_after(LOAD:format "" .. STORE:format ".trans"))
    local moves = ("0123"):gsub(".", "movmatrix.sync.aligned.m8n8.trans.b16 %%r%0, %%r%0;")
    assert.same(TRANSPOSED, tiles_after(LOAD:format "" .. moves .. STORE:format ""))
  end)

  it("wait for lanes that were spinning", function()
    assert.same(TRANSPOSED, tiles_after([[
      .shared .u32 flag; st.volatile.shared.u32 [flag], 0; bar.sync 0;
      setp.eq.u32 %p0, %t, 0; @%p0 bra raise;
      spin: ld.volatile.shared.u32 %r5, [flag]; setp.eq.u32 %p1, %r5, 0; @%p1 bra spin;
      bra ready;
      raise: st.volatile.shared.u32 [flag], 1;
      ready:]] .. LOAD:format ".trans" .. STORE:format ""))
  end)

  it("fault on a row that is misaligned, out of bounds or not in shared memory", function()
    local load = ".shared .align 16 .b8 tile[64]; ldmatrix.sync.aligned.m8n8.x1.b16 %r0, "
    helpers.faults("a misaligned address", 32, load .. "[tile+8];")
    helpers.faults("outside the 64 bytes", 32, load .. "[tile+64];")
    helpers.faults("needs shared memory", 32, load .. "[%out];")
  end)
end)
