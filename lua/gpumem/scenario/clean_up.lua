-- What the runner does in the scenario's Lua state once the scenario has returned: it lets all work
-- finish, and then looks for leaks and for counters that do not add up.

local internal = require("gpumem")._internal
local leaks = require "gpumem.scenario.leaks"

local audit = internal.audit

local SECONDS_FOR_THREADS = 5

---@return gpumem.Resource[] resources Those that the run allocated from, in the order of last use.
---@return gpumem.Executor[] executors Those on the run's devices, the oldest stream first.
local function still_open()
  local resources, last_use, executors = {}, audit.in_use()
  for resource in next, last_use do
    resources[#resources + 1] = pcall(resource.device_ordinal, resource) and resource or nil
  end
  table.sort(resources, function(a, b) return last_use[a] < last_use[b] end)
  table.sort(executors, function(a, b) return a.stream.id < b.stream.id end)
  return resources, executors
end

---@param problems string[]
---@param resource gpumem.Resource
local function check_counters(problems, resource)
  local before, outstanding = resource:stats(), resource:bytes_outstanding()
  local live, stats, bytes = assert(resource:live()), resource:stats(), 0
  for _, name in ipairs { "allocations", "live_blocks", "pending_bytes" } do
    if stats[name] ~= before[name] then
      return -- A thread from outside the run is using it.
    end
  end
  for _, block in ipairs(live) do
    bytes = bytes + block.bytes
  end
  local function check(name, actual, expected, relation)
    if actual < expected or actual > expected and not relation then
      table.insert(problems, ("wrong counter: at the end %s is %d, but should be %s%d"):format(
        name, actual, relation or "", expected))
    end
  end
  check("live_blocks", stats.live_blocks, #live)
  check("live_bytes", stats.live_bytes, bytes)
  check("bytes_outstanding", outstanding, bytes + stats.pending_bytes)
  check("pending_bytes", stats.pending_bytes, 0, "at least ")
  check("reserved_bytes", math.max(stats.reserved_bytes, before.reserved_bytes), bytes, "at least ")
  check("peak_live_bytes", stats.peak_live_bytes, bytes, "at least ")
end

---@param problems string[]
local function check_leaks(problems)
  local blocks, earlier = { ["live block"] = {}, ["collected block"] = {} }, #problems
  for _, entry in ipairs(audit.entries()) do
    entry.tag = entry.detail
    table.insert(blocks[entry.subject] or {}, entry)
  end
  leaks.describe(problems, blocks["live block"], "still live at the end")
  leaks.describe(problems, blocks["collected block"], "left to the garbage collector")
  if #problems > earlier then
    problems[#problems] = problems[#problems] .. "; free a block on every path, early returns and "
      .. "errors too, as 'local block <close> = ...' does"
  end
end

---@param device gpumem.Device
---@param mark? string What the messages of an injected failure hold.
---@return string[] problems Faults are left to the audit.
return function(device, mark)
  local problems = {}
  -- The injected failure may hit one of our calls, or be deferred to one by a finalizer.
  local function finish(method, object)
    local done, message, kind = method(object)
    if not done and mark and message:find(mark, 1, true) then
      done, message, kind = method(object)
    end
    problems[#problems + 1] = not done and kind ~= "Poisoned" and message or nil
  end
  -- Twice, because a finalizer may drop the last reference to a block.
  internal.collect()
  internal.collect()
  audit.begin_judging(SECONDS_FOR_THREADS)
  -- Storage that only an executor's queue holds is no leak.
  local resources, executors = still_open()
  for _, exec in ipairs(executors) do
    finish(exec.synchronize, exec)
    table.insert(resources, exec.resource)
  end
  -- Nor is the idle memory of a resource written in Lua, if its trim gives that back.
  for _, resource in ipairs(resources) do
    if internal.allocator_of(resource) then
      finish(resource.trim, resource)
    end
  end
  finish(device.synchronize, device)
  check_leaks(problems)
  for _, resource in ipairs(resources) do
    -- This makes a guard check its quarantine.
    if resource:stats().pending_bytes > 0 then
      finish(resource.reap_pending, resource)
    end
    check_counters(problems, resource)
  end
  return problems
end
