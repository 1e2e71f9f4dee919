local gpumem = require "gpumem"
local support = require "spec.support"

local program = require("spec.cache.support").program
local fails, raises = support.fails, support.raises

local function append(file, bytes)
  local news = { file:lock() }
  assert(file:write(bytes) and file:unlock())
  return news
end

local function look(file)
  return append(file, "")
end

describe("a cache file", function()
  local path, one, two

  before_each(function()
    path = support.temp_path("missing") .. "/folders/file"
    one = gpumem.cache_file(path, { lock_timeout = 0.05 })
    two = gpumem.cache_file(path, { lock_timeout = 0.05 })
  end)

  after_each(function()
    assert(one:close() and two:close())
  end)

  it("gives each handle what the others appended since it last looked", function()
    assert.same({ true }, { one:valid() })
    assert.same({ "" }, append(one, "a\0"))
    assert.same({ "a\0" }, append(two, "b"))
    assert.same({ "" }, append(two, "c"))
    assert.same({ "bc" }, look(one))
    assert.same({ "a\0bc" }, look(gpumem.cache_file(path)))
    assert.equal("a\0bc", support.read_file(path))
  end)

  it("may be locked twice and unlocked when it is not held", function()
    append(two, "news")
    assert.same({ "news", "" }, { one:lock(), one:lock() })
    assert.matches("/folders/file, locked$", tostring(one))
    assert(two:unlock())
    fails("Timeout", two:lock())
    assert(one:unlock() and one:unlock() and two:lock())
  end)

  it("raises on a write without the lock, but fails one after a failed lock", function()
    raises("without its lock", one.write, one, "x")
    assert(one:lock())
    assert.matches("for 0.05 s", fails("Timeout", two:lock()))
    fails("Timeout", two:write("x"))
    assert(one:unlock() and two:unlock())
    raises("without its lock", two.write, two, "x")
    assert.same({ "" }, append(two, "later"))
    assert.same({ "later" }, look(one))
  end)

  it("is not left locked by a wait that timed out", function()
    for _ = 1, 3 do
      assert(one:lock())
      fails("Timeout", two:lock())
      assert(one:unlock())
    end
    assert(one:lock())
    fails("Timeout", two:lock())
    assert(two:close() and one:unlock())
    local third <close> = gpumem.cache_file(path)
    assert.equal("", third:lock())
  end)

  it("is unlocked when its handle is closed or collected", function()
    assert(one:lock() and one:close())
    assert(gpumem.cache_file(path):lock())
    collectgarbage()
    assert.equal("", two:lock())
  end)

  local function rewrite(text)
    return function()
      support.write_file(path, text)
      return text
    end
  end

  for how, change in pairs {
    cut = rewrite "ab",
    emptied = rewrite "",
    ["cut and grown again"] = rewrite "longer now",
    ["rewritten to the same size"] = rewrite "wxyz",
    deleted = function() os.remove(path) return "" end,
    replaced = function() os.rename(support.temp_file("new", "abcdef"), path) return "abcdef" end,
  } do
    it("starts afresh when it was " .. how, function()
      append(one, "abcd")
      local now = change()
      assert.same({ now, true }, append(one, "!"))
      assert.same({ "" }, look(one))
      assert.equal(now .. "!", support.read_file(path))
    end)
  end

  it("checks its arguments, and does not wait with a timeout of 0", function()
    raises("unknown option 'timeout'", gpumem.cache_file, path, { timeout = 1 })
    raises("lock_timeout must be a number", gpumem.cache_file, path, { lock_timeout = -1 })
    raises("string expected", one.write, one, 5)
    assert(one:lock())
    fails("Timeout", gpumem.cache_file(path, { lock_timeout = 0 }):lock())
  end)

  it("on an unusable path says why, and fails each lock and write", function()
    for bad, why in pairs {
      [path .. "/below"] = "Not a directory", [path:match("(.*)/")] = "is a folder",
      ["/dev/null"] = "not a regular file",
    } do
      local file <close> = gpumem.cache_file(bad)
      local valid, reason = file:valid()
      assert.is_false(valid)
      assert.matches(why, reason)
      assert.equal(reason, fails("Io", file:write("x")))
      assert.equal(reason, fails("Io", file:lock()))
    end
  end)

  describe("and another process", function()
    local HOLD = [[
      local file = gpumem.cache_file(arg[1])
      assert(file:lock() and file:write("theirs"))
      print("locked")
      while true do end
    ]]

    it("times out while that one stalls, and works once it is killed", function()
      local holder <close> = program(HOLD)(path)
      assert.equal("locked", holder:line())
      fails("Timeout", one:lock())
      holder:kill()
      assert.equal("theirs", one:lock())
    end)

    it("is not kept waiting by one that was stopped while it waited", function()
      assert(one:lock())
      local waiter <close> = program("gpumem.cache_file(arg[1]):lock()")(path)
      local tasks = ("ls /proc/%s/task"):format(waiter.pid)
      repeat until select(2, support.shell(tasks).stdout:gsub("\n", "")) > 1
      assert(os.execute("kill -STOP " .. waiter.pid))
      local states = ("cut -d ' ' -f 3 /proc/%s/task/*/stat | grep -v T"):format(waiter.pid)
      repeat until support.shell(states).stdout == ""
      assert(one:unlock())
      assert.equal("", gpumem.cache_file(path, { lock_timeout = 5 }):lock())
    end)

    it("gets its turn although that one locks again at once", function()
      local hog <close> = program [[
        local file = gpumem.cache_file(arg[1])
        print("started")
        while true do
          assert(file:lock())
          local start = os.clock()
          repeat until os.clock() > start + 0.004
          file:unlock()
        end
      ]](path)
      assert.equal("started", hog:line())
      local patient <close> = gpumem.cache_file(path, { lock_timeout = 20 })
      for _ = 1, 10 do
        assert(os.execute("sleep 0.01"))
        append(patient, "x")
      end
      assert.equal(("x"):rep(10), support.read_file(path))
    end)

    it("does not share its lock with a forked child", function()
      local parent = program([[
        local file = gpumem.cache_file(arg[1], { lock_timeout = 0 })
        assert(file:lock())
        if host.fork() == 0 then
          print((pcall(file.write, file, "child")), (select(3, file:lock())))
          file:close()
          os.exit(0)
        end
        local other = gpumem.cache_file(arg[1], { lock_timeout = 0 })
        print(select(3, other:lock()), file:write("parent"))
      ]], support.prefix .. "/spec/c/lua_host")(path)
      assert.equal("false\tTimeout\nTimeout\ttrue\n", (parent:wait()))
      assert.equal("parent", support.read_file(path))
    end)
  end)
end)
