-- Watches a resource for blocks that nobody freed, and for counters that do not add up.

local gpumem = require "gpumem"
local words = require "gpumem.internal.words"

local internal = gpumem._internal

---@class gpumem.scenario.Watch
---@field private resource gpumem.Resource Our own handle; the scenario may close its own.
---@field private sink gpumem.Sink The collector's frees.
---@field private earlier table<integer, boolean> Generations that were live before the watch.
---@field private collected_before integer
local Watch = {}
Watch.__index = Watch

local leaks = {}

---@param resource gpumem.Resource
---@return gpumem.scenario.Watch watch
---@return gpumem.Resource logged What the scenario should allocate from.
function leaks.watch(resource)
  local sink = assert(internal.collected_sink())
  local logged = assert(gpumem.resource.logging(resource, sink))
  local earlier = {}
  for _, block in ipairs(assert(resource:live())) do
    earlier[block.generation] = true
  end
  return setmetatable({
    resource = internal.duplicate(resource),
    sink = sink,
    earlier = earlier,
    collected_before = resource:stats().collected_blocks,
  }, Watch), logged
end

---One line for each tag, the most bytes first.
---@param lines string[]
---@param blocks { tag: string?, bytes: integer? }[]
---@param fate string
function leaks.describe(lines, blocks, fate)
  local groups, by_tag = {}, {}
  for _, block in ipairs(blocks) do
    local group = by_tag[block.tag]
    if not group then
      group = { tag = block.tag, count = 0, bytes = 0 }
      by_tag[block.tag], groups[#groups + 1] = group, group
    end
    group.count, group.bytes = group.count + 1, group.bytes + block.bytes
  end
  table.sort(groups, function(a, b)
    return a.bytes > b.bytes or a.bytes == b.bytes and a.tag < b.tag
  end)
  for _, group in ipairs(groups) do
    lines[#lines + 1] = ("leak: %s tagged '%s', %s, %s"):format(words.count(group.count, "block"),
      group.tag, internal.format_size(group.bytes), fate)
  end
end

---@param problems string[]
---@param resource gpumem.Resource Reaped.
---@param live { bytes: integer }[]
local function check_counters(problems, resource, live)
  local stats, bytes = resource:stats(), 0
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
  check("bytes_outstanding", resource:bytes_outstanding(), bytes + stats.pending_bytes)
  -- A guard above it may hold blocks back, and they stay pending until that one is reaped.
  check("pending_bytes", stats.pending_bytes, 0, "at least ")
  check("reserved_bytes", stats.reserved_bytes, bytes, "at least ")
  check("peak_live_bytes", stats.peak_live_bytes, bytes, "at least ")
end

---Ends the watch and adds a line to `problems` for each leak. Collect garbage first.
---@param problems string[]
---@param insist fun(method: function, object: any): any, string?, gpumem.Kind? Makes a call.
function Watch:finish(problems, insist)
  local resource <close> = self.resource
  local sink <close> = self.sink
  local live, leaked = assert(resource:live()), {}
  for _, block in ipairs(live) do
    leaked[#leaked + 1] = not self.earlier[block.generation] and block or nil
  end
  local earlier_problems = #problems
  leaks.describe(problems, leaked, "still live at the end")
  leaks.describe(problems, assert(sink:snapshot()), "left to the garbage collector")
  if #problems > earlier_problems then
    problems[#problems] = problems[#problems] .. "; free a block on every path, early returns and "
      .. "errors too, as 'local block <close> = ...' does"
  end
  local unlogged = resource:stats().collected_blocks - self.collected_before - #sink
  if unlogged > 0 then
    problems[#problems + 1] = ("leak: %d left to the garbage collector; allocate from the "
      .. "resource that run:watch returns to see their tags"):format(unlogged)
  end
  -- This makes a guard check its quarantine.
  local reaped, message, kind = insist(resource.reap_pending, resource)
  if reaped then
    check_counters(problems, resource, live)
  elseif kind ~= "Poisoned" then
    problems[#problems + 1] = message
  end
end

return leaks
