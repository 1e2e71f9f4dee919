local support = require "spec.support"

describe("where flock is a byte-range lock, as on NFS,", function()
  local LIBRARY = support.prefix .. "/spec/c/librange_flock.so"

  local function output_of(source, path, wrapper)
    if support.sanitized then
      support.skip(pending, "sanitizer",
        "the library that changes flock cannot be preloaded under a sanitizer")
    elseif not io.open(LIBRARY) then
      support.skip(pending, "tool", "this build has no range_flock library")
    end
    local run = support.lua(('local gpumem, path = require "gpumem", %q\n'):format(path) .. source,
      ("LD_PRELOAD=%s %s"):format(support.quote(LIBRARY), wrapper or ""))
    assert.same({ 0, "" }, { run.status, run.stderr })
    return run.stdout
  end

  it("those who wait behind a holder that had to wait all get the lock", function()
    assert.equal("done\n", output_of([[
      local first = gpumem.cache_file(path)
      local _, identity = gpumem._internal.files.identify(path)
      local function await_blocked(count)
        local pattern = "%-> OFDLCK[^\n]*" .. identity:match(":%d+") .. " "
        repeat
          local locks <close> = assert(io.open("/proc/locks"))
        until select(2, locks:read("a"):gsub(pattern, "")) >= count
      end
      local function take_turn(name, gate)
        local file <close> = require("gpumem").cache_file(name, { lock_timeout = 20 })
        assert(file:lock() and file:write("x"))
        repeat until not gate or os.remove(gate)
      end
      assert(first:lock())
      local threads = { gpumem.thread(take_turn, path, path .. ".gate") }
      await_blocked(1)
      first:unlock()
      repeat
        local file <close> = assert(io.open(path))
      until file:read(1)
      threads[2], threads[3] = gpumem.thread(take_turn, path), gpumem.thread(take_turn, path)
      await_blocked(2)
      io.open(path .. ".gate", "w"):close()
      for _, thread in ipairs(threads) do
        assert(thread:join())
      end
      print("done")
    ]], support.temp_path("file")))
  end)

  it("writers that put and compact lose nothing", function()
    assert.equal("2000\n", output_of([[
      local threads = {}
      for id = 1, 4 do
        threads[id] = gpumem.thread(function(name, writer)
          local cache <close> = require("gpumem").cache(name)
          for i = 1, 500 do
            assert(cache:put(writer .. "/" .. i, "v"))
            assert(i % 100 > 0 or cache:compact())
          end
        end, path, id)
      end
      for _, thread in ipairs(threads) do
        assert(thread:join())
      end
      print(#gpumem.cache(path))
    ]], support.temp_path("cache")))
  end)

  it("a read-only file can be locked and read", function()
    local path = support.temp_file("file", "news")
    assert(os.execute(support.command("chmod", "444", path)))
    local is_root = support.shell("id -u").stdout == "0\n"
    local as_user = is_root and "setpriv --bounding-set=-dac_override"
    if as_user and support.shell(as_user .. " true").status ~= 0 then
      support.skip(pending, "machine", "root cannot drop its right to write here")
    end
    assert.equal("false\tnews\n", output_of([[
      local file = gpumem.cache_file(path)
      print((file:valid()), file:lock())
    ]], path, as_user))
  end)
end)
