-- The limits of docs/limits.md that no spec of a format's own covers.

local golden = require "gpumem.golden"
local gpumem = require "gpumem"
local prune = require "gpumem.prune"
local safetensors = require "gpumem.safetensors"
local support = require "spec.support"
local trace = require "gpumem.trace"

local function refuses(kind, words, ...)
  assert.matches(words, support.fails(kind, ...), 1, true)
end

-- All but its start is a hole, so it takes no room on the disk.
local function huge_file(start, bytes)
  local path = support.temp_path("huge")
  local file <close> = assert(io.open(path, "wb"))
  assert(file:write(start) and file:seek("set", bytes - 1) and file:write("\n"))
  return path
end

local function nested_text(depth)
  return ("["):rep(depth) .. ("]"):rep(depth)
end

local function nested_table(depth)
  local value = {}
  for _ = 2, depth do
    value = { value }
  end
  return value
end

describe("a trace", function()
  it("is refused unread if it is a pickle of 4 GiB", function()
    refuses("Unsupported", "over the limit of 4 GiB", trace.load(huge_file("\x80\x04", 4 << 30)))
  end)

  it("is refused unread if it is text of over 16 GiB", function()
    local start = "id,lower,upper,size\n" .. ("a,0,1,1\n"):rep(20000)
    refuses("Unsupported", "over the limit of 16 GiB", trace.load(huge_file(start, (16 << 30) + 1)))
  end)

  it("may nest to any depth in a pickle without using the stack", function()
    local pickle = "\x80\x04" .. ("]"):rep(200000) .. ("a"):rep(199999) .. "."
    support.fails("Corrupt", trace.load(support.temp_file("deep.pickle", pickle)))
  end)
end)

describe("JSON", function()
  it("is read to a depth of 2,048", function()
    assert(golden.load(support.temp_file("deep.json", nested_text(2048))))
    refuses("Corrupt", "depth", golden.load(support.temp_file("deep.json", nested_text(2049))))
  end)

  it("has that limit in a log and in a safetensors header too", function()
    local deep = '{"a":' .. nested_text(100000) .. "}"
    refuses("Corrupt", "depth", trace.load(support.temp_file("deep.jsonl", deep)))
    refuses("Corrupt", "depth", safetensors.open(support.temp_file("deep", ("<s8"):pack(deep))))
  end)

  it("is written to a depth of 100", function()
    assert(golden.save(support.temp_path("deep.json"), nested_table(100)))
    support.raises("nest too deeply", golden.save, support.temp_path("a"), nested_table(102))
  end)
end)

describe("a config file", function()
  it("is refused beyond 1 MiB, even if it has no end", function()
    local padded = '{"method":"wanda"}' .. (" "):rep((1 << 20) - 18)
    assert.equal("wanda", assert(prune.load_config(support.temp_file("a.json", padded))).method)
    refuses("Unsupported", "over the limit of 1 MiB",
      prune.load_config(support.temp_file("a.json", padded .. " ")))
    refuses("Unsupported", "over the limit of 1 MiB", prune.load_config("/dev/zero"))
  end)

  it("is refused if its YAML nests more than 64 deep", function()
    if not pcall(require, "lyaml") then
      support.skip(pending, "tool", "lyaml is not installed")
    end
    local function load(depth)
      return prune.load_config(support.temp_file("a.yaml", "method: " .. nested_text(depth - 1)))
    end
    assert(load(64))
    refuses("Corrupt", "nests more than 64 deep", load(65))
    refuses("Corrupt", "nests more than 64 deep", load(400000))
  end)
end)

describe("a value for a thread or a worker", function()
  it("nests 200 deep, and no more than that in either direction", function()
    local worker <close> = assert(gpumem.worker())
    assert(worker:call(function(...) return ... end, nested_table(200)))
    support.raises("more than 200 deep", worker.call, worker, function() end, nested_table(202))
    refuses("Script", "more than 200 deep", worker:call(nested_table, 202))
  end)
end)
