local gpumem = require "gpumem"
local support = require "spec.support"

local R, S, fails, raises = gpumem.resource, gpumem.sink, support.fails, support.raises

local function log_twice(sink)
  local memory = R.logging(R.pool(gpumem.simulator()), sink)
  assert(memory:allocate(1):free())
  return memory
end

local PRELUDE = [[
  local gpumem = require "gpumem"
  local R, S = gpumem.resource, gpumem.sink
  local function log_twice(sink)
    local memory = R.logging(R.pool(gpumem.simulator()), sink)
    assert(memory:allocate(1):free())
    return memory
  end
]]

for name, case in pairs {
  csv = { 'S.csv("/dev/full")', "Io", "cannot write /dev/full: No space left on device" },
  callback = {
    'S.callback(function() error("typo", 0) end)', "Script", "the callback raised: typo",
  },
} do
  local source, kind = case[1], case[2]
  local message = ("%s; the %s sink lost 2 records"):format(case[3], name)
  local new_sink = assert(load("return " .. source, name, "t", { S = S, error = error }))

  describe("a " .. name .. " sink that lost records", function()
    it("says so at its next flush, and not again", function()
      local sink <close> = new_sink()
      log_twice(sink)
      assert.equal(kind .. ": " .. message, fails(kind, sink:flush()))
      assert.is_true(sink:flush())
    end)

    it("raises when <close> ends it", function()
      raises(message, function()
        local sink <close> = new_sink()
        log_twice(sink)
      end)
    end)

    for how, script in pairs {
      ["the collector ends it"] = "log_twice(SINK) collectgarbage() os.execute('kill -9 $PPID')",
      ["its state closes"] = "KEPT = log_twice(SINK)",
      ["the process exits"] = "KEPT = log_twice(SINK) os.exit(0)",
      ["exit runs its <close>"] = "local sink <close> = SINK log_twice(sink) os.exit(0, true)",
      ["<close> must not hide another error"] = [[
        assert("mine" == select(2, pcall(function()
          local sink <close> = SINK
          log_twice(sink)
          error("mine", 0)
        end)))
      ]],
    } do
      it("prints one line when " .. how, function()
        local run = support.lua(PRELUDE .. script:gsub("SINK", source), "exec")
        assert.equal("gpumem: " .. message .. "\n", (run.stderr:gsub("Killed\n", "")))
      end)
    end

    it("is quiet once dropped_records has told of them", function()
      assert.same({ status = 0, stdout = "2\n", stderr = "" }, support.lua(PRELUDE .. ([[
        local sink <close> = %s
        print((log_twice(sink):dropped_records()))
      ]]):format(source)))
    end)
  end)
end

describe("the line about lost records", function()
  it("is not printed for those that a callback refused, or that its closing state freed", function()
    assert.same({ status = 0, stdout = "", stderr = "" }, support.lua(PRELUDE .. [[
      local sink <close> = S.callback(function() return false end)
      KEPT = log_twice(sink):allocate(1)
    ]]))
  end)

  it("cannot steer a terminal", function()
    local run = support.lua(PRELUDE .. [[
      log_twice(S.callback(function() error("\27[2J\u{9B}\r\xFFé", 0) end))
    ]])
    assert.matches("raised: ?[2J????é;", run.stderr, 1, true)
  end)

  it("counts a forked child's own records alone", function()
    local script = support.temp_file("fork.lua", PRELUDE .. ([[
      local memory = log_twice(S.csv(%q))
      if host.fork() == 0 then
        memory:reap_pending()
        os.exit(0)
      end
    ]]):format(support.temp_path("log.csv")))
    assert.matches("^gpumem: a forked child [^\n]* lost 1 record\n$",
      support.shell(support.command(support.prefix .. "/spec/c/lua_host", script)).stderr)
  end)
end)
