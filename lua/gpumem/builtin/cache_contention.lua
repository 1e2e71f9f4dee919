-- Has several writers fight over one cache file, and then over one cache, and loses nothing.
--
-- It uses no device. Set `folder` to try a file system, such as a cluster's shared one.

local gpumem = require "gpumem"
local params = require "gpumem.builtin.support.params"
local scratch_folder = require "gpumem.builtin.support.scratch_folder"
local together = require "gpumem.builtin.support.together"

---Counts the lines so far and appends the next number: two holders of the lock would repeat one.
---@param _ integer
---@param path string
---@param steps integer
local function count_on(_, path, steps)
  local file <close> = require("gpumem").cache_file(path)
  local count = 0
  for _ = 1, steps do
    local _, news = assert(file:lock()):gsub("\n", "")
    count = count + news + 1
    assert(file:write(count .. "\n"))
    file:unlock()
  end
end

---Puts keys of its own, overwrites one that all share, and compacts now and then.
---@param writer integer
---@param path string
---@param steps integer
---@param seed integer
local function put_and_get(writer, path, steps, seed)
  local cache <close> = require("gpumem").cache(path)
  assert(cache:valid())
  math.randomseed(seed, writer)
  for step = 1, steps do
    local key = ("%d/%d;"):format(writer, step)
    assert(cache:put(key, key:rep(step % 50)))
    assert(cache:put("shared", key:rep(100)))
    local shared = assert(cache:get("shared"), "the shared key is gone")
    assert(shared == shared:match("^.-;"):rep(100), "the shared key has a mix of two values")
    if math.random(steps) <= 2 then
      assert(cache:compact())
    end
  end
end

---Runs on each thread. A function can only be passed to one as its dump.
---@param writer integer
---@param in_process boolean
---@param code string
---@param ... any
local function write(writer, in_process, code, ...)
  local fn = assert(load(code))
  if not in_process then
    return fn(writer, ...)
  end
  local worker <close> = assert(require("gpumem").worker())
  assert(worker:call(fn, writer, ...))
end

---@param run gpumem.Run
local function cache_contention(run)
  params.check(run)
  local writers, steps, processes = run.params.writers, run.params.steps, run.params.processes
  local folder, _ <close> = scratch_folder(run.params.folder)
  local lines, entries = folder .. "/lines", folder .. "/entries"
  local probe <close> = gpumem.cache_file(lines)
  local is_usable, why = probe:valid()
  if not is_usable then
    run:refuse("parameter 'folder': " .. why)
  end

  run:phase("append")
  together(writers, write, processes, string.dump(count_on), lines, steps)
  local count = 0
  for line in io.lines(lines) do
    count = count + 1
    assert(line == tostring(count), ("line %d is '%s': the lock let two in"):format(count, line))
  end
  assert(count == writers * steps, ("%d lines of %d are left"):format(count, writers * steps))

  run:phase("put, get and compact")
  together(writers, write, processes, string.dump(put_and_get), entries, steps, run.seed)
  local cache <close> = gpumem.cache(entries)
  for writer = 1, writers do
    for step = 1, steps do
      local key = ("%d/%d;"):format(writer, step)
      assert(cache:get(key) == key:rep(step % 50), ("the put of '%s' was lost"):format(key))
    end
  end
  run:log(("%d lines and %d keys from %d writers"):format(count, #cache, writers))
end

return {
  run = cache_contention,
  params = { writers = 4, steps = 1000, processes = true, folder = "" },
}
