-- Runs commands in the background, each with a time limit. Nothing here waits on a process, since
-- one that is stuck in a driver may not even be killed.

local system = require "system"

---@class bundle.Job
---@field private stem string Its files' path, but for their endings.
---@field private started number
---@field private limit number
local Job = {}
Job.__index = Job

---@class bundle.Ending
---@field status? integer Nil if it ran out of time.
---@field seconds number
---@field stdout string
---@field stderr string

local jobs = { KILL_AFTER = 2 }

-- `timeout` leads a process group, and signals all of it.
local SCRIPT = [[
stem=%s
(
  cd %s || exit
  timeout -k %d %.1f %s >"$stem.stdout" 2>"$stem.stderr" &
  echo $! >"$stem.pid"
  wait $!
  echo $?
  rm "$stem.pid"
) </dev/null >"$stem.status" 2>/dev/null &
]]

local function quote(word)
  return "'" .. word:gsub("'", [['\'']]) .. "'"
end

---@param path string
---@return string contents Empty if there is no such file.
function jobs.read(path)
  local file <close> = io.open(path, "rb")
  return file and file:read("a") or ""
end

---@return bundle.Ending? ending Nil while it runs.
function Job:poll()
  local seconds = system.monotime() - self.started
  local status = math.tointeger(tonumber(jobs.read(self.stem .. ".status")))
  if not status and seconds < self.limit + jobs.KILL_AFTER + 1 then
    return nil
  end
  local was_stopped = status == 124 or status == 137 and seconds >= self.limit
  return {
    status = not was_stopped and status or nil,
    seconds = seconds,
    stdout = jobs.read(self.stem .. ".stdout"),
    stderr = jobs.read(self.stem .. ".stderr"),
  }
end

---@return bundle.Ending
function Job:wait()
  while true do
    local ending = self:poll()
    if ending then
      return ending
    end
    system.sleep(0.02)
  end
end

local count = 0

---@param place { root: string, scratch: string } It runs in the root.
---@param words string[]
---@param limit number Seconds.
---@return bundle.Job
function jobs.start(place, words, limit)
  count = count + 1
  local stem, quoted = ("%s/job%d"):format(place.scratch, count), {}
  for i, word in ipairs(words) do
    quoted[i] = quote(word)
  end
  local job = setmetatable({ stem = stem, started = system.monotime(), limit = limit }, Job)
  assert(os.execute(SCRIPT:format(quote(stem), quote(place.root), jobs.KILL_AFTER,
    math.max(limit, 0.1), table.concat(quoted, " "))))
  return job
end

return jobs
