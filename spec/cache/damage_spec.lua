local cache_support = require "spec.cache.support"
local gpumem = require "gpumem"
local support = require "spec.support"

local contents = cache_support.contents

local PUTS = {
  { "alpha", "first" }, { "beta", ("b"):rep(70) }, { "", "" }, { "alpha", "second" },
  { "\0\255", "\r\n\0" }, { "omega", "last" },
}

-- What a cache holds after the puts for which `survives` is true.
local function expected(survives)
  local entries = {}
  for i, put in ipairs(PUTS) do
    entries[put[1]] = survives(i) and put[2] or entries[put[1]]
  end
  return entries
end

describe("a damaged cache", function()
  local path, whole, ends

  setup(function()
    path, ends = support.temp_path("cache"), { [0] = 12 }
    local cache <close> = gpumem.cache(path)
    for i, put in ipairs(PUTS) do
      assert(cache:put(put[1], put[2]))
      ends[i] = cache_support.size_of(path)
    end
    whole = support.read_file(path)
  end)

  local function assert_holds(entries, context)
    local cache <close> = gpumem.cache(path)
    assert.same(entries, contents(cache), context)
    assert.is_true(cache:valid(), context)
    assert.is_true(cache:put("new", "value"), context)
    assert.equal(whole:sub(1, 12), support.read_file(path):sub(1, 12), context)
    entries.new = "value"
    local reopened <close> = gpumem.cache(path)
    assert.same(entries, contents(reopened), context)
  end

  it("cut at any length keeps its whole records, and the next put repairs it", function()
    for length = 0, #whole do
      support.write_file(path, whole:sub(1, length))
      local kept = 0
      assert_holds(expected(function(i)
        kept = ends[i] <= length and i or kept
        return ends[i] <= length
      end), "cut at " .. length)
      assert.equal(ends[kept] + 28 + #"newvalue", cache_support.size_of(path))
    end
  end)

  it("with any bit flipped loses at most the record that holds it", function()
    for at = 1, #whole do
      for bit = 0, 7, support.sanitized and 7 or 1 do
        local byte = string.char(whole:byte(at) ~ 1 << bit)
        support.write_file(path, whole:sub(1, at - 1) .. byte .. whole:sub(at + 1))
        assert_holds(expected(function(i) return at <= ends[i - 1] or at > ends[i] end),
          ("bit %d of byte %d"):format(bit, at))
      end
    end
  end)

  it("gives the earlier value to a handle that had indexed the damaged one", function()
    support.write_file(path, whole)
    local cache <close> = gpumem.cache(path)
    support.write_file(path, (whole:gsub("second", "sec0nd")))
    assert.equal("first", cache:get("alpha"))
  end)

  it("never takes a record inside a value for one of its own", function()
    os.remove(path)
    local cache <close> = gpumem.cache(path)
    assert(cache:put("backup", whole) and cache:put("after", "1"))
    local bytes = support.read_file(path)
    support.write_file(path, bytes:sub(1, 12) .. ("\0"):rep(16) .. bytes:sub(29))
    assert.same({ after = "1" }, contents(gpumem.cache(path)))
  end)

  it("is repaired by a handle that was open before a writer tore its tail", function()
    support.write_file(path, whole:sub(1, ends[1]))
    local cache <close> = gpumem.cache(path)
    support.write_file(path, whole:sub(1, ends[2] - 40))
    assert(cache:put("k", "v"))
    assert.same({ alpha = "first", k = "v" }, contents(gpumem.cache(path)))
  end)

  it("is read, and mended by a put, when zeros stand in place of its start", function()
    support.write_file(path, ("\0"):rep(ends[2]) .. whole:sub(ends[2] + 1))
    assert_holds(expected(function(i) return i > 2 end))
  end)

  it("is mended when a flipped version bit comes with a torn tail or a bad first record", function()
    local flipped = whole:gsub("^gpumemkv\1", "gpumemkv\3")
    support.write_file(path, flipped:sub(1, -2))
    assert_holds(expected(function(i) return i < #PUTS end))
    support.write_file(path, flipped:sub(1, 12) .. "?" .. flipped:sub(14))
    assert_holds(expected(function(i) return i > 1 end))
  end)

  it("compacts to an empty file if no record is left", function()
    support.write_file(path, whole:sub(1, ends[1] - 1))
    assert(gpumem.cache(path):compact())
    assert.equal("", support.read_file(path))
    assert_holds({})
  end)

  it("loses its damage when it is compacted", function()
    support.write_file(path, (whole:gsub("bbbb", "????")))
    assert(gpumem.cache(path):compact())
    assert.not_matches("????", support.read_file(path), 1, true)
    assert.same(expected(function(i) return i ~= 2 end), contents(gpumem.cache(path)))
  end)
end)

describe("a cache of format version 1", function()
  it("opens whole, and takes more", function()
    local copy = support.temp_file("cache", support.read_file("spec/fixtures/cache/version1.cache"))
    local cache <close> = gpumem.cache(copy)
    assert.same(expected(function() return true end), contents(cache))
    assert(cache:put("more", "!"))
    assert.same({ true, 6 }, { cache:valid(), #gpumem.cache(copy) })
  end)
end)
