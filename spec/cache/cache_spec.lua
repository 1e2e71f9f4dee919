local cache_support = require "spec.cache.support"
local gpumem = require "gpumem"
local support = require "spec.support"

local contents, size_of = cache_support.contents, cache_support.size_of
local fails, raises = support.fails, support.raises

describe("a cache", function()
  local path, cache, other

  before_each(function()
    path = support.temp_path("folder") .. "/cache"
    cache = gpumem.cache(path, { lock_timeout = 0.05 })
    other = gpumem.cache(path)
  end)

  after_each(function()
    assert(cache:close() and other:close())
  end)

  it("keeps any bytes under any key, for every handle", function()
    local entries = {
      [""] = "empty key", empty = "", ["\0\255"] = "\0\n\255", big = ("v"):rep(5 << 20),
    }
    for key, value in pairs(entries) do
      assert.is_true(cache:put(key, value))
    end
    assert.same({ 4, true }, { #other, other:valid() })
    assert.same(entries, contents(other))
    assert.same(entries, contents(gpumem.cache(path)))
    assert.same({ "", nil }, { other:get("empty"), other:get("absent") })
    raises("string expected", cache.put, cache, "key", 1)
    raises("string expected", cache.get, cache, nil)
  end)

  it("gives the last put of any handle", function()
    assert(cache:put("k", "1") and other:put("k", "2"))
    assert.same({ "2", 1 }, { cache:get("k"), #cache })
    assert(cache:put("k", "3"))
    assert.equal("3", other:get("k"))
  end)

  it("can be changed and compacted while it is iterated", function()
    for i = 1, 5 do
      assert(cache:put("key " .. i, "old"))
    end
    local seen = {}
    for key, value in pairs(cache) do
      seen[#seen + 1] = key .. "=" .. value
      assert(other:put("key 5", "new") and other:put(key .. "+", "") and other:compact())
    end
    assert.same({ "key 1=old", "key 2=old", "key 3=old", "key 4=old", "key 5=new" }, seen)
  end)

  it("is read while another holds the lock, and times out only in a put", function()
    assert(cache:put("k", "v"))
    local holder <close> = gpumem.cache_file(path)
    assert(holder:lock())
    assert.equal("v", other:get("k"))
    fails("Timeout", cache:put("k", "unsaved"))
    fails("Timeout", cache:compact())
    assert(holder:unlock())
    assert.same({ "unsaved", "v" }, { cache:get("k"), other:get("k") })
    assert.is_true(cache:put("k", "again"))
    assert.same({ "again", "again" }, { cache:get("k"), other:get("k") })
  end)

  for how, change in pairs {
    deleted = function() os.remove(path) end,
    ["deleted with its folder"] = function() os.remove(path) os.remove(path:match("(.*)/")) end,
    ["moved away"] = function() os.rename(path, path .. ".old") end,
    emptied = function() support.write_file(path, "") end,
  } do
    it("is read afresh when its file was " .. how, function()
      assert(cache:put("old", "1") and other:get("old"))
      change()
      assert.same({ 0 }, { #cache, cache:get("old") })
      assert(cache:put("new", "2"))
      assert.same({ new = "2" }, contents(other))
    end)
  end

  it("puts into the file that its path names, however soon after that was moved away", function()
    for round = 1, 200 do
      assert(cache:put("k", "before") and os.rename(path, path .. ".old"))
      assert(cache:put("k", "after"))
      assert.equal("after", other:get("k"), "round " .. round)
    end
  end)

  it("notices a file that was rewritten to the same size with the same last entry", function()
    assert(cache:put("a", "1") and cache:put("z", "9") and #cache == 2)
    support.write_file(path, "")
    assert(other:put("b", "2") and other:put("z", "9"))
    assert.same({ b = "2", z = "9" }, contents(cache))
  end)

  it("compacts to its live entries, keeping its mode and any link to it", function()
    local link, reference = support.temp_path("link"), support.temp_path("reference")
    assert(os.execute(support.command("ln", "-s", path, link)))
    assert(os.execute(support.command("chmod", "640", path)))
    for i = 1, 100 do
      assert(cache:put("key " .. i % 2, ("%03d"):format(i)))
    end
    assert(gpumem.cache(reference):put("key 1", "099"))
    assert(gpumem.cache(reference):put("key 0", "100"))
    assert.is_true(gpumem.cache(link):compact())
    assert.equal(size_of(reference), size_of(path))
    assert(cache:put("after", "!"))
    assert.same({ ["key 0"] = "100", ["key 1"] = "099", after = "!" }, contents(gpumem.cache(link)))
    assert.equal("640 cache\n",
      support.shell("cd " .. support.quote(path:match("(.*)/")) .. " && stat -c '%a %n' *").stdout)
  end)

  it("is left as it was by a put or a compaction that finds the disk full", function()
    assert(cache:put("kept", ("k"):rep(3000)))
    local before = support.read_file(path)
    local function limited(blocks, call)
      return support.lua(([[
        local cache = require("gpumem").cache(%q)
        print(select(3, cache:%s), #cache, cache:valid())
      ]]):format(path, call), ("ulimit -f %d;"):format(blocks)).stdout
    end
    assert.equal("Io\t2\ttrue\tnil\n", limited(8, 'put("big", ("x"):rep(9000))'))
    assert.equal("Io\t1\ttrue\tnil\n", limited(2, "compact()"))
    assert.equal(before, support.read_file(path))
  end)
end)

describe("a cache that cannot be written", function()
  local function assert_works_in_memory(path, why)
    local cache <close> = gpumem.cache(path)
    local valid, reason = cache:valid()
    assert.is_false(valid)
    assert.matches(why, reason)
    for _, value in ipairs { "1", "2" } do
      assert.equal(reason, fails(reason:match("^%a+"), cache:put("k", value)))
    end
    assert.same({ "2", 1, { k = "2" } }, { cache:get("k"), #cache, contents(cache) })
    assert.same({ nil, reason }, { cache:compact(), (select(2, cache:compact())) })
  end

  it("fails each put but serves it from memory, on an unusable path", function()
    local pipe = support.temp_path("pipe")
    assert(os.execute(support.command("mkfifo", pipe)))
    assert_works_in_memory(support.temp_file("file", "") .. "/cache", "Not a directory")
    assert_works_in_memory(pipe, "not a regular file")
    assert_works_in_memory("", "is a folder")
  end)

  for what, case in pairs {
    ["someone else's file"] = { "my thesis, chapter one", "is not a gpumem cache" },
    ["someone else's short file"] = { "hi", "is not a gpumem cache" },
    ["a file of zeros"] = { ("\0"):rep(100), "is not a gpumem cache" },
    ["a newer version"] = { "gpumemkv\2\0\0\0 and more", "format version 2" },
    ["a version one bit from ours"] = { "gpumemkv\3\0\0\0", "format version 3" },
    ["such a version's records"] = { "gpumemkv\5\0\0\0" .. ("record"):rep(20), "version 5" },
  } do
    it("never writes to " .. what, function()
      local path = support.temp_file("cache", case[1])
      assert_works_in_memory(path, case[2])
      assert.equal(case[1], support.read_file(path))

      local was_ours = support.temp_path("cache")
      local cache <close> = gpumem.cache(was_ours)
      assert(cache:put("k", "saved"))
      support.write_file(was_ours, case[1])
      assert.is_nil(cache:put("k", "unsaved"))
      assert.equal(case[1], support.read_file(was_ours))
      assert(os.remove(was_ours) and cache:put("k", "saved again"))
      assert.equal("saved again", gpumem.cache(was_ours):get("k"))
    end)
  end

  it("notices that its header was changed to another version", function()
    local path = support.temp_path("cache")
    local cache <close> = gpumem.cache(path)
    assert(cache:put("a", "1") and cache:put("b", "2") and cache:get("a"))
    local newer = support.read_file(path):gsub("^gpumemkv\1", "gpumemkv\2")
    assert(os.execute(support.command("cp", support.temp_file("newer", newer), path)))
    fails("Unsupported", cache:put("c", "3"))
    fails("Unsupported", cache:compact())
    assert.equal(newer, support.read_file(path))
  end)

  it("lets a later put by another handle win over one that it could not save", function()
    local path = support.temp_file("cache", "not a cache")
    local cache <close> = gpumem.cache(path)
    fails("Corrupt", cache:put("k", "old"))
    fails("Corrupt", cache:put("mine", "kept"))
    assert(os.remove(path) and gpumem.cache(path):put("k", "new"))
    assert.same({ k = "new", mine = "kept" }, contents(cache))
  end)

  it("fails the puts that meet a shortage of descriptors, and saves those after it", function()
    local path = support.temp_path("cache")
    local run = support.lua(([[
      local gpumem, files = require "gpumem", {}
      repeat
        local file = io.open("/dev/null")
        files[#files + 1] = file
      until not file
      local cache = gpumem.cache(%q)
      print(select(3, cache:put("during", "1")), cache:get("during"))
      for _, file in ipairs(files) do file:close() end
      print(cache:put("after", "2"), cache:get("during"), cache:valid())
    ]]):format(path), "ulimit -n 64;")
    assert.equal("Io\t1\ntrue\t1\ttrue\tnil\n", run.stdout)
    assert.same({ after = "2" }, contents(gpumem.cache(path)))
  end)

  it("warns once, with the cause", function()
    local run = support.lua [[
      warn("@on")
      local cache = require("gpumem").cache("/dev/null/cache")
      for i = 1, 3 do cache:put("k" .. i, "v") end
    ]]
    assert.equal("Lua warning: gpumem: nothing will be saved: cannot open /dev/null/cache: "
      .. "Not a directory\n", run.stderr)
  end)

  it("keeps no put while it cannot read the file, whose older value would win later", function()
    if support.sanitized then
      support.skip(pending, "sanitizer", "a sanitizer cannot run under a limit on address space")
    end
    local path = support.temp_path("cache")
    local writer <close> = gpumem.cache(path)
    assert(writer:put("large", ("x"):rep(32 << 20)) and writer:put("k", "old"))
    local holder <close> = gpumem.cache_file(path)
    assert(holder:lock())
    local run = support.lua(([[
      local gpumem = require "gpumem"
      local function limit(bytes)
        assert(os.execute("prlimit --pid $PPID --as=" .. bytes .. ":"))
      end
      limit((io.open("/proc/self/status"):read("a"):match "VmSize:%%s*(%%d+)" + 16384) * 1024)
      local cache = gpumem.cache(%q, { lock_timeout = 0 })
      print(pcall(cache.put, cache, "k", "lost"))
      limit("unlimited")
      print(cache:get("k"), select(3, cache:put("k", "new")), cache:get("k"))
    ]]):format(path))
    assert.equal("", run.stderr)
    assert.matches("^[^\n]*OutOfMemory[^\n]*\nold\tTimeout\tnew\n$", run.stdout)
  end)

  it("can still be read if it is read-only, and saves again once it is not", function()
    local path = support.temp_path("cache")
    assert(gpumem.cache(path):put("saved", "1"))
    assert(os.execute(support.command("chmod", "444", path)))
    -- Root may write anything, until it gives that power up.
    local is_root = support.shell("id -u").stdout == "0\n"
    local as_user = is_root and "setpriv --bounding-set=-dac_override"
    if as_user and support.shell(as_user .. " true").status ~= 0 then
      support.skip(pending, "machine", "root cannot drop its right to write here")
    end
    local before = support.read_file(path)
    local run = support.lua(([[
      local gpumem = require "gpumem"
      local cache, file = gpumem.cache(%q), gpumem.cache_file(%q)
      print(cache:get("saved"), select(3, cache:put("new", "2")), cache:get("new"), #cache)
      print(#file:lock(), select(3, file:write("x")), cache:valid())
      file:unlock()
      assert(os.execute("chmod 644 " .. PATH) and cache:put("saved", "3") and cache:valid())
      assert(os.execute("truncate -s " .. SIZE .. " " .. PATH))
    ]]):gsub("%u%u%u%u", { PATH = ("%q"):format(path), SIZE = #before }):format(path, path),
      as_user or "")
    assert.equal("", run.stderr)
    assert.matches(("^1\tIo\t2\t2\n%d\tIo\tfalse\tIo: cannot write .*Permission denied\n$")
      :format(#before), run.stdout)
    assert.equal(before, support.read_file(path))
  end)
end)
