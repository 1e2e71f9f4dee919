local helpers = require "spec.support.trace_helpers"
local support = require "spec.support"

local LOG = "action,ptr,bytes\nallocate,1,5\nallocate,2,7\ndeallocate,1,5\n"

local function pack(tool, text)
  return support.shell(tool .. " -c <" .. support.quote(support.temp_file("plain", text))).stdout
end

--- A Zstandard frame that starts like a pickle, and goes on with `count` runs of 128 KiB.
local function bomb(count)
  local run = string.pack("<I3", 1 << 20 | 2) .. "N"
  return "\x28\xB5\x2F\xFD\0\x58\x10\0\0\x80\4" .. run:rep(count) .. "\1\0\0"
end

local function needs(mark_pending, tool)
  if support.shell("command -v " .. tool).status ~= 0
    or not package.loadlib("libarchive.so.13", "archive_read_new") then
    support.skip(mark_pending, "tool", tool .. " or libarchive is not installed")
  end
end

describe("a compressed trace", function()
  for _, tool in ipairs { "gzip", "xz", "zstd" } do
    it("is read from " .. tool .. ", whole or in parts, unless it is damaged", function()
      needs(pending, tool)
      local packed = pack(tool, LOG)
      assert.equal("+5 +7 -5", helpers.outline(packed))
      assert.equal("+5 +7 -5 +9", helpers.outline(packed .. pack(tool, "allocate,3,9\n")))
      for length = 6, #packed - 1 do
        helpers.refuses(packed:sub(1, length), "Corrupt", tool .. " data is damaged or cut short")
      end
      for at = #packed - 7, #packed do
        local flipped = string.char(packed:byte(at) ~ 1)
        helpers.refuses(packed:sub(1, at - 1) .. flipped .. packed:sub(at + 1), "Corrupt", tool)
      end
      helpers.refuses(pack(tool, ""), "Corrupt", "empty")
      helpers.refuses(pack(tool, packed), "Unsupported", "compressed twice")
    end)
  end

  it("has the checksum of every gzip member verified", function()
    needs(pending, "gzip")
    local first = pack("gzip", LOG)
    local wrong = first:sub(1, -9) .. "\0\0\0\0" .. first:sub(-4)
    helpers.refuses(wrong .. pack("gzip", "allocate,3,9\n"), "Corrupt", "checksum")
  end)

  it("is refused if it holds a tar archive", function()
    needs(pending, "gzip")
    for _, magic in ipairs { "ustar\00000", "ustar  \0" } do
      local archive = string.pack("c257c255c512", "log.csv", magic, LOG)
      helpers.refuses(pack("gzip", archive), "Unsupported", "tar archive")
    end
  end)

  it("may come from a pipe", function()
    needs(pending, "gzip")
    local path = support.temp_file("log.gz", pack("gzip", LOG))
    local child = support.lua([[print((require("gpumem.trace").load "/dev/stdin"))]],
      "cat " .. support.quote(path) .. " |")
    assert.matches("2 allocations, peak 12 B", child.stdout)
  end)

  it("is refused if it unpacks to too much", function()
    needs(pending, "gzip")
    helpers.refuses(bomb(1 << 17), "Unsupported", "over the limit")
  end)
end)
