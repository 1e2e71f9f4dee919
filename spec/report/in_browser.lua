-- The report's page in headless Chromium, worked as a person would. Run it with ./run browser.

local Browser = require "spec.report.browser"
local golden = require "gpumem.golden"
local gpumem = require "gpumem"
local helpers = require "spec.support.trace_helpers"
local pickle = require "spec.support.trace_pickle"
local reports = require "spec.report.support"
local scenario = require "gpumem.scenario"
local sources = require "gpumem.report.sources"
local trace = require "gpumem.trace"
local words = require "gpumem.internal.words"

local size = gpumem._internal.format_size
local MiB = 1 << 20
local SHIFT, CONTROL = { modifiers = 8 }, 2

-- The margins of a chart, in pixels.
local LEFT, RIGHT = 72, 8

describe("a report in a browser", function()
  local browser

  setup(function() browser = Browser.start() end)
  teardown(function() browser:close() end)

  after_each(function()
    local problems = browser.problems
    browser.problems = {}
    assert.same({}, problems)
  end)

  local function shows(selector, ...)
    local text = assert(browser:text(selector), selector .. " is hidden"):gsub("%s+", " ")
    for _, phrase in ipairs { ... } do
      assert.matches(phrase, text, 1, true)
    end
  end

  local function hover(selector, across, down)
    browser:mouse("mouseMoved", browser:point(selector, across, down))
  end

  local function click(selector)
    browser:click(browser:point(selector))
  end

  -- The first and last events in view.
  local function window()
    local first, last = browser:text("#window"):gsub(",", ""):match("(%d+) to (%d+)")
    return tonumber(first), tonumber(last)
  end

  -- Which of red, green and blue is strongest there, or "grey", or "clear".
  local function hue(selector, across, down)
    local r, g, b, a = table.unpack(browser:evaluate(([[(canvas => [...canvas.getContext("2d")
      .getImageData(canvas.width * %g, canvas.height * %g, 1, 1).data])(
      document.querySelector("%s canvas"))]]):format(across, down, selector)))
    local most = math.max(r, g, b)
    return a == 0 and "clear" or most - math.min(r, g, b) < 40 and "grey"
      or most == r and "red" or most == g and "green" or "blue"
  end

  -- Moments 0 to 4: nothing, "base", "base" and "top", "base", nothing. Gives the blocks too.
  local function two_blocks(top_tag)
    local memory, sink = reports.logged("8MiB")
    local base = memory:allocate(3 * MiB, nil, "base")
    local top = memory:allocate(2 * MiB, nil, top_tag or "top")
    memory:try_allocate(4 * MiB, nil, top_tag or "greedy")
    top:free()
    base:free()
    return sink, base, top
  end

  local function open_sample(options)
    local result = trace.replay(assert(trace.load(reports.SAMPLE)), helpers.pool())
    browser:open(reports.write(result), options)
    return result
  end

  it("draws each block where and when it lived, at any pixel density", function()
    for _, options in ipairs { {}, { scale = 2, scheme = "dark", width = 700 } } do
      browser:open(reports.write((two_blocks())), options)
      for _, chart in ipairs { "#map", "#timeline" } do
        assert.same({ "clear", "blue", "clear", "blue", "red", "clear" }, {
          hue(chart, 0.15, 0.83), hue(chart, 0.35, 0.83), hue(chart, 0.35, 0.29),
          hue(chart, 0.57, 0.83), hue(chart, 0.57, 0.29), hue(chart, 0.9, 0.83),
        })
      end
    end
  end)

  it("tells of the block or the moment under the pointer", function()
    local sink, base, top = two_blocks()
    browser:open(reports.write(sink))
    hover("#map", 0.55, 0.2)
    shows("#tip", "top", "2 MiB (2,097,152 bytes)", ("0x%x"):format(top.ptr),
      "Allocated event 2", "Freed event 3")
    hover("#map", 0.3, 0.8)
    shows("#tip", "base", ("0x%x"):format(base.ptr))
    hover("#map", 0.3, 0.2)
    assert.is_nil(browser:text("#tip"))
    hover("#timeline", 0.55, 0.5)
    shows("#tip", "Event 2", "Live 5 MiB", "Reserved 6 MiB", "top 2 MiB", "base 3 MiB")
    hover("#timeline", 0.62, 0.5)
    shows("#tip", "OutOfBudget: a request of 4 MiB for greedy")
    local width = browser:evaluate "document.querySelector('#map').clientWidth"
    assert.equal("red", hue("#map", (LEFT + 0.6 * (width - LEFT - RIGHT)) / width, 0.83))
  end)

  it("agrees with the replay on who held the peak", function()
    local result = open_sample()
    shows("#holders h2", "at the peak", size(result.peak_live_bytes))
    click("#holders tr:last-child button")
    for _, holder in ipairs(result.peak_holders) do
      shows("#holders", ("%s %s %s %d"):format(holder.tag, size(holder.bytes),
        words.percent(holder.bytes, result.peak_live_bytes), holder.blocks))
    end
  end)

  it("shows the holders of a clicked moment, picks one out, and regroups", function()
    browser:open(reports.write((two_blocks())))
    click("#holders tr:nth-child(3)")
    assert.same({ "grey", "red" }, { hue("#map", 0.57, 0.83), hue("#map", 0.57, 0.29) })
    browser:click(browser:point("#timeline", 0.35))
    shows("#holders", "Held after event 1: 3 MiB", "base 3 MiB 100.0% 1")
    click("#to-peak")
    click("#groupings button:nth-child(2)")
    shows("#holders", "at the peak", "1 MiB to 4 MiB 5 MiB 100.0% 2")
    click("#groupings button:nth-child(3)")
    shows("#holders", "stream 0 5 MiB")
  end)

  it("zooms to a dragged box in time and addresses, and back on a double click", function()
    browser:open(reports.write((two_blocks())))
    browser:drag(browser:point("#map", 0.3, 0.05), browser:point("#map", 0.8, 0.3))
    hover("#map", 0.5, 0.85)
    shows("#tip", "top")
    browser:click(browser:point("#map"), 2)
    hover("#map", 0.5, 0.85)
    shows("#tip", "base")
  end)

  it("zooms and pans by drag, wheel, button and key", function()
    open_sample()
    local function spans(first, last)
      local from, to = window()
      assert.near(first, from, 5)
      assert.near(last, to, 5)
    end
    browser:drag(browser:point("#timeline", 0.296), browser:point("#timeline", 0.529))
    spans(626, 1252)
    browser:drag(browser:point("#map", 0.761), browser:point("#map", 0.296), SHIFT)
    spans(939, 1565)
    browser:press("ArrowLeft")
    spans(814, 1440)
    click("#zoom-in")
    spans(970, 1284)
    click("#zoom-reset")
    spans(0, 2504)
    local wheel = { deltaX = 0, deltaY = -40, modifiers = CONTROL }
    browser:mouse("mouseWheel", browser:point("#map", 0.01), wheel)
    browser:next_frame()
    spans(0, 1679)
  end)

  it("switches between PyTorch's addresses and the pool's", function()
    local loaded = helpers.load(pickle.snapshot({ pickle.event("alloc", (1 << 60) + 1, MiB) },
      { pickle.segment(1 << 60, 4 * MiB, {}) }))
    browser:open(reports.write(trace.replay(loaded, helpers.pool("1GiB"))))
    hover("#timeline", 0.9)
    shows("#tip", "Reserved by PyTorch 4 MiB", "Reserved by gpumem's pool 2 MiB")
    hover("#map", 0.9)
    shows("#tip", "0x1000000000000001")
    click("#layouts button:nth-child(2)")
    hover("#map", 0.9)
    assert.matches("0x%x+000\n", browser:text("#tip"))
  end)

  it("keeps markup, control characters and bytes that are not UTF-8 as text", function()
    local hostile = reports.MARKUP .. "\255\xC3 é\27\u{202E}"
    local spelled = reports.MARKUP .. "\\xff\\xc3 é\\x1b\\u{202e}"
    local assertion = { name = hostile, max_value = 5 }
    browser:open(reports.write(two_blocks(hostile), {
      title = hostile,
      findings = { { kind = "Race", message = "Race: " .. hostile } },
      assertions = select(2, golden.evaluate({ assertion }, { [hostile] = 7.5 })),
    }))
    hover("#map", 0.55, 0.2)
    for _, part in ipairs { "#title", "#holders", "#findings", "#refusals", "#tip" } do
      shows(part, spelled)
    end
    shows("#assertions", spelled .. " 7.5 5 violated")
    assert.equal(0, browser:evaluate "document.images.length")
  end)

  -- 3 MiB of weights from 0 s, and 1 MiB of activations from 9 s until 10 s.
  local function open_snapshot()
    local function at(seconds, name)
      return { time_us = (5 + seconds) * 1000000, frames = {
        pickle.frame("/lib/site-packages/torch/nn/modules/linear.py", 7, name),
        pickle.frame("/job/train.py", 3, reports.MARKUP),
      } }
    end
    browser:open(reports.write(helpers.load(pickle.snapshot {
      pickle.event("alloc", 4 * MiB, 3 * MiB, at(0, "__init__")),
      pickle.event("alloc", 8 * MiB, MiB, at(9, "forward")),
      pickle.event("free_completed", 8 * MiB, MiB, at(10, "forward")),
    })))
  end

  it("draws a flame graph of the chosen moment, by role, and widens a frame", function()
    open_snapshot()
    shows("#flame", "all · 4 MiB", reports.MARKUP, "linear.py:7 __init__ · 3 MiB")
    click("#groupings button:nth-child(4)")
    shows("#holders", "weights 3 MiB 75.0%", "activations 1 MiB 25.0%")
    hover("#flame", 0.5, 0.1)
    shows("#tip", "weights 3 MiB", "activations 1 MiB")
    browser:click(browser:point("#flame", 0.9, 0.9))
    hover("#flame", 0.1, 0.9)
    shows("#tip", "linear.py:7 forward", "1 MiB, 25.0%")
    browser:click(browser:point("#timeline", 0.5))
    shows("#flame", "all · 3 MiB")
    assert.equal(0, browser:evaluate "document.images.length")
  end)

  it("lays events out in time, or evenly", function()
    open_snapshot()
    hover("#timeline", 0.8)
    shows("#tip", "Event 1", "Time 0 s")
    hover("#timeline", 0.95)
    shows("#tip", "Event 2", "Time 9 s")
    hover("#map", 0.95, 0.1)
    shows("#tip", "Allocated event 2")
    browser:drag(browser:point("#timeline", 0.92), browser:point("#timeline", 0.98))
    assert.same({ 2, 2 }, { window() })
    click("#zoom-reset")
    click("#axes button:nth-child(2)")
    hover("#timeline", 0.65)
    shows("#tip", "Event 2", "Time 9 s")
  end)

  it("marks a run's phases, and goes to its failure", function()
    browser:open(reports.write(scenario.run(reports.racy_scenario())))
    shows("header", "racy.lua", "Failed", "1 run on sim, with seed 0")
    shows("#failures", "Seed 0, in phase 'race <b>'", "gpumem run ", "--seed 0")
    shows("#findings", "Race in weights")
    hover("#timeline", 0.3)
    shows("#tip", "Event 1, in load")
    hover("#timeline", 0.55)
    shows("#tip", "Event 2, in race <b>", "scratch 2 MiB")
    click("#failures button")
    shows("#holders", "Held after event 3: 1 MiB")
  end)

  it("has no charts if nothing was allocated", function()
    browser:open(reports.write {})
    assert.is_nil(browser:text("#charts"))
    shows("#notes", "Nothing was allocated")
  end)

  it("keeps the peak exact when blocks are left out", function()
    local most = sources.most_blocks
    finally(function() sources.most_blocks = most end)
    sources.most_blocks = 100
    local result = open_sample()
    shows("#holders", "event 1,673: " .. size(result.peak_live_bytes), "small blocks, left out")
  end)

  it("finds a spike of one event in a million, and zooms down to it", function()
    local memory, sink = reports.logged()
    local held = {}
    for i = 1, 500000 do
      local slot = i * 7919 % 1009
      local _ <close> = held[slot]
      held[slot] = memory:allocate(256 + i % 4096, nil, "small")
      if i == 250000 then
        memory:allocate(512 * MiB, nil, "spike"):free()
      end
    end
    browser:open(reports.write(sink))
    assert.is_true(select(2, window()) > 998000)
    shows("#holders", "spike 512 MiB")
    local at = tonumber((browser:text("#holders h2"):match("event ([%d,]+)"):gsub(",", "")))
    local left, right = browser:point("#map", 0).x + LEFT, browser:point("#map", 1).x - RIGHT
    local function spike(selector, shift)
      local first, last = window()
      local x = left + (at + 0.5 - first) / (last + 1 - first) * (right - left)
      return { x = x + shift, y = browser:point(selector).y }
    end
    browser:mouse("mouseMoved", spike("#timeline", 0))
    shows("#tip", "spike 512 MiB")
    for _ = 1, 3 do
      browser:drag(spike("#timeline", -15), spike("#timeline", 15))
    end
    local first, last = window()
    assert.is_true(first < at and at < last and last - first < 40)
    browser:mouse("mouseMoved", spike("#map", 0))
    shows("#tip", "spike", "Freed event " .. words.number(at + 1))
  end)
end)
