-- Times a report of many events: writing it and, where Chromium and busted are, using it.
-- From the root: lua5.4 bench/report.lua [EVENTS [/FILE.html]]

local gpumem = require "gpumem"
local report = require "gpumem.report"
local trace = require "gpumem.trace"

local EVENTS, SLOTS, TAGS = math.tointeger(tonumber(arg[1] or 1e6)), 4000, 40

local function new_pool()
  return (assert(gpumem.resource.pool(assert(gpumem.simulator()))))
end

local function record_job(path)
  local sink <close> = assert(gpumem.sink.csv(path))
  local memory <close> = assert(gpumem.resource.logging(new_pool(), sink))
  local held = {}
  math.randomseed(1)
  for _ = 1, EVENTS // 2 do
    local slot = math.ceil(SLOTS * math.random() ^ 3)
    local _ <close> = held[slot]
    held[slot] = assert(memory:allocate(math.floor(2 ^ (8 + 16 * math.random())), nil,
      "layer " .. slot * TAGS // SLOTS))
  end
  for _, block in pairs(held) do
    block:free()
  end
end

local function time_in_browser(path)
  local browser = require("spec.report.browser").start()
  browser:open(path)
  local function time(action)
    return browser:evaluate(([[(async () => {
      const start = performance.now();
      %s;
      await new Promise(requestAnimationFrame);
      return performance.now() - start;
    })()]]):format(action))
  end
  local loaded = browser:evaluate "performance.getEntriesByType('navigation')[0].loadEventEnd"
  local redrawn = time "dispatchEvent(new Event('resize'))"
  local point = browser:point("#map", 0.9)
  local hovered = time(("document.querySelector('#map').dispatchEvent(new PointerEvent("
    .. "'pointermove', { clientX: %g, clientY: %g }))"):format(point.x, point.y))
  browser:close()
  print(("In Chromium: drawn after %.0f ms; a full redraw %.0f ms; a hover %.0f ms"):format(
    loaded, redrawn, hovered))
end

local log = os.tmpname()
local page = arg[2] or log .. ".html"
record_job(log)
local job <close> = assert(trace.load(log))
os.remove(log)
local result = assert(trace.replay(job, new_pool()))

local started = os.clock()
assert(report.write(page, result))
local seconds = os.clock() - started
local file <close> = assert(io.open(page))
print(("Report of a replay of %d events: %.2f s of CPU to write, %.1f MB"):format(
  EVENTS, seconds, file:seek("end") / 1e6))
if os.execute("command -v chromium >/dev/null") and pcall(require, "luassert") then
  time_in_browser(page)
end
if not arg[2] then
  os.remove(page)
end
