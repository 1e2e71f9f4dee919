-- The project as a user meets it: its examples and an installation.

local support = require "spec.support"

local function files(pattern)
  local paths = {}
  for path in support.shell("ls " .. pattern).stdout:gmatch("[^\n]+") do
    paths[#paths + 1] = path
  end
  assert(#paths > 0, "nothing matches " .. pattern)
  return paths
end

local function assert_succeeds(run)
  assert.same({ 0, "" }, { run.status, run.stderr })
  assert.not_equal("", run.stdout)
end

describe("the example", function()
  for _, path in ipairs(files "examples/*.lua") do
    it(path .. " runs", function()
      assert_succeeds(support.shell(support.command(support.interpreter, path)))
    end)
  end

  for _, path in ipairs(files "examples/scenarios/*.lua") do
    it(path .. " passes", function()
      assert_succeeds(support.cli("run", path))
    end)
  end
end)

describe("an installation", function()
  it("has a command that finds its modules, from any folder and through a link", function()
    local prefix, link = support.temp_path("my prefix"), support.temp_path("gpumem")
    assert_succeeds(support.shell(
      support.command("cmake", "--install", support.prefix, "--prefix", prefix)))
    for _, part in ipairs { "lib/lua/5.4/gpumem.so", "share/lua/5.4/gpumem/trace.lua" } do
      assert.not_equal("", support.read_file(prefix .. "/" .. part))
    end
    assert(os.execute(support.command("ln", "-s", prefix .. "/bin/gpumem", link)))
    local trace = support.root .. "/examples/traces/distilgpt2_train.csv"
    for _, command in ipairs { prefix .. "/bin/gpumem", link } do
      local interpreter = support.sanitized and support.interpreter or "env"
      assert_succeeds(support.shell("cd / && unset LUA_PATH_5_4 LUA_CPATH_5_4 && "
        .. support.command(interpreter, command, "replay", trace, "--report", prefix .. "/r.html")))
    end
  end)

  it("exports the functions of gpumem.h alone, and does not link Lua", function()
    if support.sanitized then
      pending("a sanitizer adds symbols of its own")
    end
    local module = support.prefix .. "/lib/lua/5.4/gpumem.so"
    assert.equal("gpumem_begin_use\ngpumem_end_use\ngpumem_wrap\nluaopen_gpumem\n",
      support.shell(support.command("nm", "-Dj", "--defined-only", module)).stdout)
    local dynamic = support.shell(support.command("readelf", "-d", module)).stdout
    assert.matches("NODELETE", dynamic)
    assert.matches("soname: [libgpumem.so.1]", dynamic, 1, true)
    assert.not_matches("liblua", dynamic)
  end)
end)

describe("a folder of src/", function()
  it("includes only the folders below it", function()
    local rank = {}
    for position, folder in ipairs {
      "base", "cache", "format", "driver", "ptx", "sim", "device", "probe", "log", "trace",
      "memory", "exec", "ops", "binding",
    } do
      rank[folder] = position
    end
    local includes = support.shell([[grep -rE '#include ("|<lua)' src]]).stdout
    for line in includes:gmatch("[^\n]+") do
      local folder, included = line:match("^src/(%w+)/"), line:match('"(%w+)/') or "binding"
      assert.is_true(rank[included] <= rank[folder], line)
    end
    assert.matches("binding/binding.h", includes)
  end)
end)
