-- Watches a resource for blocks that nobody freed.

local gpumem = require "gpumem"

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
local function describe(lines, blocks, fate)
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
    lines[#lines + 1] = ("leak: %d block%s tagged '%s', %s, %s"):format(group.count,
      group.count == 1 and "" or "s", group.tag, internal.format_size(group.bytes), fate)
  end
end

---Ends the watch and adds a line to `problems` for each leak. Collect garbage first.
---@param problems string[]
function Watch:finish(problems)
  local resource <close> = self.resource
  local sink <close> = self.sink
  local live = {}
  for _, block in ipairs(assert(resource:live())) do
    if not self.earlier[block.generation] then
      live[#live + 1] = block
    end
  end
  describe(problems, live, "still live at the end")
  describe(problems, assert(sink:snapshot()), "left to the garbage collector")
  local unlogged = resource:stats().collected_blocks - self.collected_before - #sink
  if unlogged > 0 then
    problems[#problems + 1] = ("leak: %d left to the garbage collector; allocate from the "
      .. "resource that run:watch returns to see their tags"):format(unlogged)
  end
  -- This makes a guard check its quarantine.
  local reaped, message, kind = resource:reap_pending()
  if not reaped and kind ~= "Poisoned" then
    problems[#problems + 1] = message
  end
end

return leaks
