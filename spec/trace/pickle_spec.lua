local helpers = require "spec.support.trace_helpers"
local pickle = require "spec.support.trace_pickle"
local support = require "spec.support"

local function sample(protocol)
  return support.read_file(helpers.fixture(("snapshot_protocol_%d.pickle"):format(protocol)))
end

--- A snapshot of one allocation, with a further value that the opcodes make.
local function with_extra(opcodes)
  local events = { pickle.event("alloc", 1, 5) }
  return pickle.dumps { device_traces = { events }, extra = pickle.raw(opcodes) }
end

describe("the pickle reader", function()
  for protocol = 2, 5 do
    it("reads what Python writes with protocol " .. protocol, function()
      local bytes = sample(protocol)
      assert.equal("+8388508 +4194304 +1000 -4194304 -1000", helpers.outline(bytes))
      local third = helpers.events(bytes)[3]
      assert.same({ 1 << 47, "modèle.py:20 forward" }, { third.stream, third.tag })
      assert.equal(22 << 20, helpers.replay(bytes).recorded_peak_reserved_bytes)
    end)
  end

  it("follows long memo numbers, and containers that are built in one step or by item", function()
    local event = pickle.event("alloc", 1, 5)
    local size = pickle.opcodes "size" .. "j\x28\0\0\0"
    event.size = nil
    local events = "(" .. pickle.opcodes(event) .. size .. "sl"
    local bytes = "\x80\x02(" .. pickle.opcodes "extra" .. "K\x07r\x28\0\0\0"
      .. pickle.opcodes "device_traces" .. "(" .. events .. "ld."
    assert.equal("+7", helpers.outline(bytes))
  end)

  it("refuses a global by name and offset, and runs nothing", function()
    local witness = support.temp_path "witness"
    local call = pickle.opcodes(witness) .. pickle.opcodes "w" .. "\x86R."
    local on_stack = pickle.opcodes "io" .. pickle.opcodes "open" .. "\x93"
    helpers.refuses("\x80\x02cio\nopen\n" .. call, "Unsupported", "offset 2", "io.open")
    helpers.refuses("\x80\x04" .. on_stack .. call, "Unsupported", "offset 18", "io.open")
    assert.is_nil(io.open(witness))
  end)

  it("refuses each opcode that needs an object from outside", function()
    for opcode in ("PQRbio\x81\x82\x83\x84\x92\x97\x98"):gmatch "." do
      helpers.refuses("\x80\x05NN" .. opcode .. "\0.", "Unsupported", "offset 4", "plain data")
    end
  end)

  it("refuses other protocols", function()
    helpers.refuses("\x80\x06N.", "Unsupported", "protocol 6")
    helpers.refuses("(dp0\n.", "Unsupported", "protocol 0")
  end)

  it("names an offset wherever the file is cut", function()
    for _, protocol in ipairs { 2, 4 } do
      local bytes = sample(protocol)
      for length = 1, #bytes - 1, 13 do
        helpers.refuses(bytes:sub(1, length), "Corrupt", "offset ", "cut short")
      end
    end
  end)

  it("refuses opcodes that do not add up", function()
    local faults = {
      ["h\5"] = "has not stored",
      ["Nr\xFF\xFF\xFF\xFF"] = "memo index",
      ["\x8D" .. ("\xFF"):rep(8)] = "cut short",
      ["a"] = "needs more values",
      ["](Na"] = "needs more values",
      ["]e"] = "never began",
      ["NNa"] = "cannot take them",
      ["}(Nu"] = "key with no value",
      ["NN"] = "exactly one value",
      ["\1"] = "0x01 is no opcode",
    }
    for opcodes, phrase in pairs(faults) do
      helpers.refuses("\x80\x04" .. opcodes .. ".", "Corrupt", "offset ", phrase)
    end
  end)

  it("takes nesting of any depth", function()
    assert.equal("+5", helpers.outline(with_extra(("]"):rep(500000) .. ("a"):rep(499999))))
  end)

  it("does not expand shared values", function()
    assert.equal("+5", helpers.outline(with_extra("N" .. ("2\x86"):rep(1000))))
  end)

  it("keeps the order of lists that grow in turns", function()
    local parts = { "]q\0000]q\1" }
    for size = 1, 100 do
      local item = pickle.opcodes(pickle.event("alloc", size, size))
      parts[#parts + 1] = "Nah\0" .. item .. "a0"
    end
    local events = pickle.raw(table.concat(parts) .. "0h\0")
    local loaded = helpers.events(pickle.dumps { device_traces = { events } })
    assert.equal(100, #loaded)
    for size, event in ipairs(loaded) do
      assert.equal(size, event.bytes)
    end
  end)

  it("notes bytes after the pickle", function()
    assert.matches("Ignored the 3 B after", helpers.notes(with_extra "N" .. "abc"))
  end)
end)
