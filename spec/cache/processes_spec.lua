local cache_support = require "spec.cache.support"
local gpumem = require "gpumem"
local support = require "spec.support"

local program = cache_support.program

describe("a cache shared by processes", function()
  local WRITER = [[
    local path, id, gate = arg[1], arg[2], arg[3]
    repeat until io.open(gate)
    local cache = gpumem.cache(path)
    for i = 1, 2000 do
      assert(cache:put(id .. "/" .. i, id:rep(i % 50) .. i))
      assert(not arg[4] or cache:put("churn", id))
      assert(i % 40 > 0 or cache:get(id .. "/" .. i // 2) == id:rep(i // 2 % 50) .. i // 2)
    end
    assert(cache:valid())
  ]]

  local function run_writers(path, ...)
    local start, gate, writers = program(WRITER), support.temp_path("gate"), {}
    for id = 1, 8 do
      writers[id] = start(path, id, gate, ...)
    end
    support.write_file(gate, "")
    for _, writer in ipairs(writers) do
      assert.same({ "", "exit 0" }, { writer:wait() })
    end
    local entries = cache_support.contents(gpumem.cache(path))
    for id = 1, 8 do
      for i = 1, 2000 do
        assert(entries[id .. "/" .. i] == tostring(id):rep(i % 50) .. i, "a put was lost")
      end
    end
  end

  it("has all 16,000 entries of 8 writers that start on a missing file", function()
    local path = support.temp_path("missing") .. "/cache"
    run_writers(path)
    assert.equal(16000, #gpumem.cache(path))
  end)

  it("loses none of them while two others compact it over and over", function()
    local path = support.temp_path("cache")
    local start = program [[
      local cache = gpumem.cache(arg[1])
      while true do print(assert(cache:compact())) end
    ]]
    local first <close> = start(path)
    local second <close> = start(path)
    assert.same({ "true", "true" }, { first:line(), second:line() })
    run_writers(path, "churn")
    assert.same({ "signal 9", "signal 9" }, { select(2, first:kill()), select(2, second:kill()) })
    assert.equal(16001, #gpumem.cache(path))
  end)

  it("survives being emptied or deleted, and spares a file put in its place", function()
    local path = support.temp_path("cache")
    local _ <close> = program [[
      local cache = gpumem.cache(arg[1])
      for n = 1, math.huge do
        cache:put("busy", "x")
        if n % 20 == 0 then cache:compact() end
      end
    ]](path)
    local function pause(round)
      local start = os.clock()
      repeat until os.clock() > start + round % 8 / 4000
    end
    for round = 1, 100 do
      support.write_file(path, "")
      pause(round)
      assert.same({ true }, { gpumem.cache(path):valid() })
      assert(os.remove(path) and gpumem.cache(path):put("round", tostring(round)))
      pause(round)
      assert.equal(tostring(round), gpumem.cache(path):get("round"))
      assert(os.rename(support.temp_file("text", "a precious text"), path))
      pause(round)
      assert.equal("a precious text", support.read_file(path))
    end
  end)

  it("loses no put that returned, and gives no wrong value, through 200 kills", function()
    -- Values of up to 256 KiB take many pages, so that a kill can tear one.
    local VALUE = "local n = ... return (n .. ';'):rep(1 << n % 16)"
    local value_of, path = load(VALUE), support.temp_path("cache")
    local start = program(([[
      local value_of, cache = load(%q), gpumem.cache(arg[1])
      for n = tonumber(arg[2]), math.huge do
        assert(cache:put("key " .. n %% 24, value_of(n)))
        io.write(n .. "\n")
        assert(n %% 61 > 0 or cache:compact())
      end
    ]]):format(VALUE))
    math.randomseed(4)
    local watcher <close> = gpumem.cache(path)
    local acknowledged, next_number = {}, 1
    for round = 1, support.sanitized and 30 or 200 do
      local writer <close> = start(path, next_number)
      local lines = {}
      for i = 1, math.random(20) do
        lines[i] = writer:line()
      end
      local rest, ending = writer:kill()
      assert.equal("signal 9", ending)
      for digits in (table.concat(lines, "\n") .. "\n" .. rest):gmatch("(%d+)\n") do
        acknowledged[tonumber(digits) % 24], next_number = tonumber(digits), tonumber(digits) + 1
      end
      local fresh <close> = gpumem.cache(path)
      for slot, number in pairs(acknowledged) do
        local value = (round % 2 == 0 and watcher or fresh):get("key " .. slot)
        -- The put that was under way may have got through.
        local is_newer = next_number % 24 == slot and value == value_of(next_number)
        assert(value == value_of(number) or is_newer,
          ("round %d: put %d was lost"):format(round, number))
      end
    end
    assert.is_true(next_number > 200)
  end)
end)
