-- Writes reports, and reads back what they carry without a browser.

local gpumem = require "gpumem"
local report = require "gpumem.report"
local support = require "spec.support"

local M = {
  SAMPLE = "examples/traces/distilgpt2_train.csv",
  MARKUP = [[</script><img src=x onerror="alert(1)"><!-- {{packed}} %1 &amp;]],
}

function M.write(source, options)
  local path = support.temp_path("report.html")
  assert(report.write(path, source, options))
  return path
end

-- A logged pool on a simulated card, and its sink.
function M.logged(limit)
  local sink = gpumem.sink.memory()
  local pool = gpumem.resource.pool(gpumem.simulator(), { page_size = "2MiB" })
  return gpumem.resource.logging(gpumem.resource.budget(pool, limit or "1GiB"), sink), sink
end

-- The path of a scenario of four events, which races on even seeds.
function M.racy_scenario()
  return support.temp_file("racy.lua", [[
    return function(run)
      local memory = run:watch(require("gpumem").resource.pool(run.device))
      run:phase "load"
      local weights <close> = memory:allocate("1MiB", nil, "weights")
      run:phase "race <b>"
      memory:allocate("2MiB", nil, "scratch"):free()
      run.device:synchronize()
      for byte = 1, 2 - run.seed % 2 do
        run.device:stream():fill(weights, byte)
      end
      run.device:synchronize()
      run:phase "end"
    end]])
end

local function element(path, id)
  return support.read_file(path):match('<script id="' .. id .. '"[^>]*>(.-)</script>')
end

function M.facts(path)
  return assert(gpumem._internal.json.decode(element(path, "facts")))
end

-- The page's tiles as { [label] = value }.
function M.tiles(path)
  local tiles = {}
  for _, tile in ipairs(M.facts(path).tiles) do
    tiles[tile.label] = tile.value
  end
  return tiles
end

-- The packed trace, read as src/trace/pack.h describes it.
function M.unpack(path)
  local bytes = support.shell("base64 -d " .. support.temp_file("packed", element(path, "packed")))
    .stdout
  local at, tags = 1, {}
  local function number()
    local byte = bytes:byte(at)
    at = at + 1
    return byte < 128 and byte or byte - 128 + (number() << 7)
  end
  local function list(read)
    local items = {}
    for i = 1, number() do
      items[i] = read(items[i - 1])
    end
    return items
  end
  local function step(last)
    return { (last and last[1] or 0) + number(), number() }
  end
  local function text()
    local length = number()
    at = at + length
    return bytes:sub(at - length, at - 1)
  end
  local function tag()
    local index = number() + 1
    tags[index] = tags[index] or text()
    return tags[index]
  end
  local trace = { events = number(), layouts = {} }
  local streams = list(number)
  trace.blocks = list(function(last)
    local from = (last and last.from or 0) + number()
    local block = { from = from, to = from + number(), bytes = number() }
    block.stream = streams[number() + 1]
    block.tag = tag()
    return block
  end)
  local stacks = list(function() return { number(), tag() } end)
  local roles = #stacks > 0 and list(text)
  for _, block in ipairs(roles and trace.blocks or {}) do
    local frame = stacks[number()]
    block.stack, block.role = {}, roles[number() + 1]
    while frame do
      table.insert(block.stack, frame[2])
      frame = stacks[frame[1]]
    end
  end
  trace.stride, trace.times = number(), list(function(last) return (last or 0) + number() end)
  trace.live = list(step)
  while at <= #bytes do
    local layout = { reserved = list(step), addresses = {} }
    layout.regions = list(function() return { number(), number() } end)
    for i = 1, #layout.regions > 0 and #trace.blocks or 0 do
      local offset, region = number() - 1, 1
      while offset >= layout.regions[region][2] do
        offset, region = offset - layout.regions[region][2], region + 1
      end
      layout.addresses[i] = offset >= 0 and layout.regions[region][1] + offset
    end
    table.insert(trace.layouts, layout)
  end
  return trace
end

return M
