local gpumem = require "gpumem"
local support = require "spec.support"

local function run(redirections, source)
  local script = support.temp_file("script.lua", 'local gpumem = require "gpumem"\n' .. source)
  return support.shell(support.command(support.interpreter, script) .. " " .. redirections).status
end

describe("with the standard streams closed", function()
  it("no file of gpumem's takes their numbers", function()
    assert.equal(0, run("<&- >&- 2>&-", ([[
      local path = %q
      local cache, sink = gpumem.cache(path), assert(gpumem.sink.csv(path .. ".csv"))
      local staged = assert(gpumem._internal.files.stage(path .. ".staged"))
      local worker <close> = assert(gpumem.worker())
      assert(cache:put("k", "v") and cache:compact() and worker:call(function() end))
      local holder = gpumem.cache_file(path)
      local waiter = gpumem.cache_file(path, { lock_timeout = 0.1 })
      assert(holder:lock() and not waiter:lock())
      for number = 0, 2 do
        assert(not gpumem._internal.files.identify("/proc/self/fd/" .. number))
      end
    ]]):format(support.temp_path("cache"))))
  end)

  it("what another thread prints stays out of a cache that is being opened", function()
    local path = support.temp_path("cache")
    assert(gpumem.cache(path):put("k", "v"))
    local before = support.read_file(path)
    assert.equal(0, run(">&-", ([[
      local _ <close> = assert(gpumem.thread(function()
        while true do
          print("progress")
        end
      end))
      for _ = 1, 3000 do
        gpumem.cache(%q):close()
      end
    ]]):format(path)))
    assert.equal(before, support.read_file(path))
  end)
end)
