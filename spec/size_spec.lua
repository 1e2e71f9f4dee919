local gpumem = require "gpumem"

describe("a size", function()
  local parse = gpumem._internal.parse_size

  it("is a whole number, or a string with a binary or decimal unit in any case", function()
    for text, bytes in pairs {
      ["0"] = 0, ["4096"] = 4096, ["12 B"] = 12, ["64MiB"] = 64 << 20, ["64mib"] = 64 << 20,
      ["1.5 GB"] = 1500000000, [" 1.5GIB "] = 3 << 29, [".5kb"] = 500, ["0.1KiB"] = 102,
      ["2TiB"] = 2 << 40, ["9223372036854775807"] = math.maxinteger, [2.0 ^ 40] = 1 << 40,
    } do
      assert.equal(bytes, parse(text), text)
    end
  end)

  it("is nothing else", function()
    for text, why in pairs {
      [""] = "start with a number", ["MiB"] = "start with a number", ["-1MiB"] = "negative",
      ["1.5"] = "whole number", ["1e3"] = "unit", ["1,5GB"] = "unit", ["64M"] = "unit",
      ["9223372036854775808"] = "too large", ["9000PiB"] = "too large", [true] = "give a number",
      [("9"):rep(60)] = "too many digits", ["1\0"] = "unit",
    } do
      assert.matches(why, select(2, parse(text)))
    end
  end)
end)
