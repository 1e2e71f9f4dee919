-- starving_host spec/starve/run.lua AREA FOLDER [FIRST [LAST]]
--
-- Runs spec/starve/areas/AREA.lua again and again, each time in a new process and with the next
-- host allocation refused. Each is refused in two ways: alone, when the call that met it is tried
-- again and the area must go on to the right answers; and together with all later ones, through
-- the closing of every handle.
--
-- An area gives function(try, device, folder), or a table with that as `run` and any of these:
--   set_up(folder)                 called once
--   device()                       gives the device, in place of a fresh simulator
--   prepare(folder, is_reference)  called before each run. The first, in which nothing is refused,
--                                  is the reference for what a process may keep to its end

local name, folder = arg[1], arg[2]
local first, last = tonumber(arg[3]) or 1, tonumber(arg[4]) or math.maxinteger

local PASSED, FAILED, UNREACHED, LEAKED, ALARM = 0, 8, 9, 10, -14
local MOST_PROBLEMS = 6

local trial = _G.trial
local gpumem = require "gpumem"
local files = gpumem._internal.files
local area = dofile(("spec/starve/areas/%s.lua"):format(name))
area = type(area) == "table" and area or { run = area }

-- Kernels have standard output.
local function say(line)
  io.stderr:write(line, "\n")
end

local SHORTAGES = { "OutOfMemory", "not enough memory", "Cannot allocate memory",
  "cannot start a thread", "the host is out of memory" }

local function is_shortage(message)
  for _, words in ipairs(SHORTAGES) do
    if tostring(message):find(words, 1, true) then
      return true
    end
  end
  return false
end

-- Queued work of a software device has no other way to fail.
local function is_poison(message)
  return tostring(message):find("gave CUDA_ERROR_[%u_]+ %(7%d%d%).*the host is out of memory")
end

local function located(message)
  local line = debug.traceback():match("areas/[%w_.]+:%d+")
  return ("%s: %s"):format(line, message)
end

local function is_failure(returned, value, message)
  return not returned or value == nil and message ~= nil
end

local function results(returned, value, ...)
  if is_failure(returned, value, ...) then
    error(returned and ... or value, 0)
  end
  return value, ...
end

local function try_once(fn, ...)
  return results(true, fn(...))
end

local function settle(fn, arguments, returned, value, ...)
  if not is_failure(returned, value, ...) then
    return value, ...
  end
  local message = returned and ... or value
  if not trial.relent() or not is_shortage(message) or is_poison(message) then
    error(located(message), 0)
  end
  returned, value = pcall(function()
    return table.pack(try_once(fn, table.unpack(arguments, 1, arguments.n)))
  end)
  if not returned then
    error(is_poison(value) and value or { located("with memory back: " .. tostring(value)) }, 0)
  end
  return table.unpack(value, 1, value.n)
end

local function try_twice(fn, ...)
  return settle(fn, table.pack(...), pcall(fn, ...))
end

local function clear_folder()
  local strays = {}
  for _, file in ipairs(assert(files.list(folder))) do
    os.remove(folder .. "/" .. file)
    strays[#strays + 1] = file:find("gpumem-", 1, true) and file or nil
  end
  return strays[1]
end

-- A software driver needs host memory to wait, so a lasting shortage makes it refuse releases.
-- Their memory then stays taken, and the device must say so.
local function driver_refused_release(device)
  local _, failure = device:synchronize()
  return failure and (failure:find("an earlier release failed.*CUDA_ERROR_OUT_OF_MEMORY")
    or area.may_miss_frees and failure:find("an earlier release failed: the host is out of memory"))
end

local function check_device(device, free_bytes)
  local health, cause = assert(device:health())
  if health == "poisoned" then
    return assert(is_poison(cause), cause)
  end
  local info, finding = assert(device:info()), device:findings()[1]
  assert(not finding, finding and finding.message)
  assert(info.free_bytes == free_bytes, "device memory leaked")
end

local function attempt(position, lasting)
  trial.watch()
  local device = assert(area.device and area.device() or gpumem.simulator { memory = "256MiB" })
  local free_bytes = assert(device:info()).free_bytes
  if area.prepare then
    area.prepare(folder, position == 0)
  end
  local finished, why = pcall(function()
    trial.starve(position, lasting)
    area.run(lasting and try_once or try_twice, device, folder)
  end)
  collectgarbage()
  local refused = trial.relent()
  if not finished and not (refused and is_shortage(why)) then
    error(why, 0)
  end
  collectgarbage()
  if not (driver_refused_release(device) and lasting) then
    check_device(device, free_bytes)
  end
  local stray = clear_folder()
  assert(not stray, stray)
  return (refused or position == 0) and PASSED or UNREACHED
end

local function in_child(position, lasting)
  local status = trial.fork()
  if status then
    return status
  end
  local finished, outcome = pcall(attempt, position, lasting)
  if not finished then
    say(type(outcome) == "table" and outcome[1] or outcome)
  end
  os.exit(finished and outcome or FAILED, true)
end

-- The functions of gpumem among the places.
local function name_places(places)
  local names = {}
  for _, place in ipairs(places) do
    local file, offset = place:match("^(.*gpumem[%w_]*%.so[.%d]*) (%d+)$")
    local pipe <close> = file
      and assert(io.popen(("addr2line -fsp -e '%s' %x"):format(file, offset)))
    names[#names + 1] = pipe and pipe:read("l"):gsub(" at %S*:%?", "")
  end
  return table.concat(names[1] and names or places, ", ")
end

local function complain(position, lasting, status)
  local refusal, leak = trial.places()
  say(("%s: %s when allocation %d%s is refused, in %s"):format(name,
    status == FAILED and "that went wrong" or status == LEAKED and "it leaks"
    or status == ALARM and "it hangs" or "it ends with status " .. status,
    position, lasting and ", and each later one," or "", name_places(refusal)))
  if status == LEAKED then
    say("  leaked: " .. (#leak > 0 and name_places(leak) or "a descriptor"))
  end
  clear_folder()
end

local function sweep()
  local problems, position = 0, first
  while position <= last and problems < MOST_PROBLEMS do
    for way = 1, 2 do
      local status = in_child(position, way == 2)
      if status == UNREACHED then
        return problems, position - first
      elseif status ~= PASSED then
        problems = problems + 1
        complain(position, way == 2, status)
        break
      end
    end
    position = position + 1
  end
  return problems, position - first
end

-- Lua cannot recover from a refusal while it first makes the metatable of its string buffers.
local _ = ("x"):rep(1 << 16):upper()
if area.set_up then
  area.set_up(folder)
end
collectgarbage()
local status = in_child(0, false)
if status ~= PASSED then
  complain(0, false, status)
  os.exit(1)
end
local problems, refused = sweep()
say(("%s: refused each of %d allocations"):format(name, refused))
os.exit(problems == 0 and refused > 0)
