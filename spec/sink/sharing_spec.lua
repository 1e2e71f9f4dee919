-- Sinks whose file has other writers.

local gpumem = require "gpumem"
local support = require "spec.support"

local R, S, fails, quote = gpumem.resource, gpumem.sink, support.fails, support.quote

local function log(memory, count, tag)
  for _ = 1, count do
    assert(memory:allocate(1, nil, tag):free())
  end
end

-- How many lines there are of each tag. A header counts as "tag", and any other line as itself.
local function tally(text)
  local counts = {}
  for line in text:gmatch("([^\n]*)\n") do
    local key = line:match("^" .. ("[^,]*,"):rep(9) .. "([^,]*),[^,]*,[^,]*,[^,]*$") or line
    counts[key] = (counts[key] or 0) + 1
  end
  return counts
end

describe("a second sink on a file", function()
  local path, pool

  local function lines()
    return tally(support.read_file(path))
  end

  before_each(function()
    path, pool = support.temp_path("log.csv"), R.pool(gpumem.simulator())
  end)

  for name, link in pairs {
    ["the same name"] = false, ["a symbolic link"] = "ln -s", ["a hard link"] = "ln",
  } do
    it("adds to the log of one that is in use, through " .. name, function()
      local first <close> = assert(S.csv(path))
      local one = R.logging(pool, first)
      log(one, 1000, "one")
      local alias = link and path .. ".link" or path
      assert(not link or os.execute(link .. " " .. support.command(path, alias)))
      local second <close> = assert(S.csv(alias))
      local two = R.logging(pool, second)
      for _ = 1, 1000 do
        log(one, 1, "one")
        log(two, 1, "two")
      end
      assert(first:flush() and second:flush())
      assert.same({ tag = 1, one = 4000, two = 2000 }, lines())
      assert(require("gpumem.trace").load(path))
    end)
  end

  it("replaces the log of one that was dropped, in any format", function()
    collectgarbage("stop")
    finally(function() collectgarbage("restart") end)
    local function drop(format)
      assert(R.logging(pool, assert(S[format](path))):allocate(1, nil, "old"))
    end
    drop("jsonl")
    drop("csv")
    local sink = assert(S.csv(path))
    log(R.logging(pool, sink), 20, "new")
    collectgarbage()
    assert(sink:close())
    assert.same({ tag = 1, new = 40 }, lines())
  end)

  it("adds to the log of one that was closed, while a resource still writes to that", function()
    local first = assert(S.csv(path))
    local old = R.logging(pool, first)
    log(old, 5, "before")
    assert(first:close())
    local second = assert(S.csv(path))
    log(R.logging(pool, second), 20, "new")
    log(old, 1, "after")
    assert(second:close() and old:close())
    assert.same({ tag = 1, before = 10, new = 40, after = 2 }, lines())
  end)

  it("is refused in another format", function()
    local _ <close> = assert(S.csv(path))
    assert.matches("another format", fails("Io", S.jsonl(path)))
    assert.same({ tag = 1 }, lines())
  end)

  it("is refused in another process, until the first has ended", function()
    local sink = assert(S.csv(path))
    local memory = R.logging(pool, sink)
    log(memory, 5, "first")
    assert(sink:flush())
    local rival = ('print(select(2, require("gpumem").sink.csv(%q)))'):format(path)
    assert.matches("^Io: .*another process is writing it", support.lua(rival).stdout)
    assert.same({ tag = 1, first = 10 }, lines())
    assert(sink:close() and memory:close())
    assert.equal("\n", support.lua(rival).stdout)
    assert.same({ tag = 1 }, lines())
  end)

  it("loses nothing when threads open theirs at once", function()
    local threads = {}
    for id = 1, 4 do
      threads[id] = assert(gpumem.thread(function(name, inner)
        local module = require "gpumem"
        local sink = assert(module.sink.csv(name))
        local memory = module.resource.logging(inner, sink)
        for _ = 1, 2000 do
          assert(memory:allocate(1, nil, "thread"):free())
        end
        assert(sink:flush())
        return memory
      end, path, pool))
    end
    for _, thread in ipairs(threads) do
      assert(thread:join())
    end
    assert.same({ tag = 1, thread = 16000 }, lines())
  end)
end)

describe("a sink on the process's output", function()
  local function job(path)
    return support.command(support.interpreter, support.temp_file("job.lua", ([[
      local gpumem = require "gpumem"
      local sink <close> = assert(gpumem.sink.csv(%q))
      local memory = gpumem.resource.logging(gpumem.resource.pool(gpumem.simulator()), sink)
      for _ = 1, 5000 do
        assert(memory:allocate(1, nil, "job"):free())
        if arg[1] then io.write("progress\n") end
      end
    ]]):format(path)))
  end

  for name, redirection in pairs {
    ["/dev/stdout"] = ">>", ["/dev/stderr"] = "2>>", ["/dev/fd/7"] = "7>>",
    ["/proc/self/fd/1"] = ">>",
  } do
    it("appends to " .. name, function()
      local path = support.temp_file("job.log", "yesterday\n")
      assert.equal(0, support.shell(job(name) .. " " .. redirection .. quote(path)).status)
      assert.same({ yesterday = 1, tag = 1, job = 10000 }, tally(support.read_file(path)))
    end)
  end

  it("takes turns with what is printed, under either name of the file", function()
    local path = support.temp_path("job.log")
    for _, name in ipairs { "/dev/stdout", path } do
      assert.equal(0, support.shell(job(name) .. " print >" .. quote(path)).status)
      assert.same({ progress = 5000, tag = 1, job = 10000 }, tally(support.read_file(path)))
    end
  end)

  it("keeps its lines whole in a pipe that other processes write to", function()
    local run = support.shell(("(%s & %s; wait) | dd bs=512 status=none"):format(
      job("/dev/stdout"), job("/dev/stdout")))
    assert.same({ tag = 2, job = 20000 }, tally(run.stdout))
  end)

  it("waits for a pipe that does not block", function()
    local run = support.shell(("(dd oflag=nonblock count=0 status=none; %s) | dd bs=64 status=none")
      :format(job("/dev/stdout")))
    assert.same({ "", { tag = 1, job = 10000 } }, { run.stderr, tally(run.stdout) })
  end)
end)

describe("a file that is written whole", function()
  it("does not replace one that the process's output is appended to", function()
    local path = support.temp_file("job.log", "yesterday\n")
    local run = support.lua([[
      io.stderr:write((select(2, require("gpumem.internal.files").write("/dev/stdout", "new"))))
    ]], "exec >>" .. quote(path) .. ";")
    assert.matches("^Io: cannot replace /dev/stdout", run.stderr)
    assert.equal("yesterday\n", support.read_file(path))
  end)
end)
