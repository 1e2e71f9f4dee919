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
      support.skip(pending, "sanitizer", "a sanitizer adds symbols of its own")
    end
    local module = support.prefix .. "/lib/lua/5.4/gpumem.so"
    assert.equal("gpumem_begin_use\ngpumem_end_use\ngpumem_from_dlpack\ngpumem_push_resource\n"
      .. "gpumem_take_resource\ngpumem_to_dlpack\ngpumem_wrap\nluaopen_gpumem\n",
      support.shell(support.command("nm", "-Dj", "--defined-only", module)).stdout)
    local dynamic = support.shell(support.command("readelf", "-d", module)).stdout
    assert.matches("NODELETE", dynamic)
    assert.matches("soname: [libgpumem.so.1]", dynamic, 1, true)
    assert.not_matches("liblua", dynamic)
    local library = support.prefix .. "/lib/libgpumem_alloc.so.1"
    assert.not_matches("lua", support.shell(support.command("nm", "-Dju", library)).stdout)
  end)
end)

describe("the code in src/", function()
  local function grep(pattern)
    return support.shell(support.command("grep", "-rE", "--include=*.[ch]", pattern, "src")).stdout
  end

  it("includes only its own folder and those below it", function()
    local rank = {}
    for position, folder in ipairs {
      "base", "cache", "driver", "ptx", "sim", "device", "kernel", "log", "memory", "api",
      "emulate",
      "format", "probe", "trace", "exec", "ops",
      "binding/core", "binding", "binding/process", "binding/internal", "binding/luaopen",
    } do
      rank[folder] = position
    end
    local function rank_of(path)
      return rank[path:match("^%w+/%w+")] or rank[path:match("^%w+")]
    end
    local includes = grep '#include ("|<lua)'
    for line in includes:gmatch("[^\n]+") do
      -- A name without a folder is a list that the build generates.
      local included = line:match('"(.*/.*)"') or line:find("<lua") and "binding/core" or "base"
      assert.is_true(rank_of(included) <= rank_of(line:sub(5)), line)
    end
    assert.matches("binding/core/core.h", includes)
  end)

  it("reaches the simulator's extras, and tells back ends apart, only in src/device", function()
    local uses = grep "gm_sim_[a-z_]+\\(|->sim\\b|[=!]= GM_BACKEND_"
    for line in uses:gmatch("[^\n]+") do
      -- Two places start a software driver, and give it a name.
      local starts = line:find("^src/device/device%.c") or line:find("^src/probe/probe%.c")
      local call = line:match("gm_sim_([%l_]+)%(")
      assert(line:find("^src/sim/") or line:find("^src/device/observer%.h")
        or line:find("^src/emulate/")
        or starts and (" create destroy ordinal findings "):find(call or " ", 1, true), line)
    end
    assert.matches("observer.h", uses)
  end)

  it("places the pool's blocks without a call to the driver", function()
    assert.not_matches("memory/pool/", grep "GM_CALL|GM_CU_|gm_cu_")
  end)
end)
