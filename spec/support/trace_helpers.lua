--- Shorthands for specs that load traces from strings.
local assert = require "luassert"
local gpumem = require "gpumem"
local support = require "spec.support"
local trace = require "gpumem.trace"

local M = {}

function M.fixture(name)
  return "spec/fixtures/traces/" .. name
end

function M.load(contents, options)
  local loaded, message = trace.load(support.temp_file("trace", contents), options)
  return loaded or error(message, 2)
end

function M.events(contents, options)
  local events = {}
  for event in M.load(contents, options):events() do
    events[#events + 1] = event
  end
  return events
end

--- The events as "+100 +20 -100": bytes allocated and freed.
function M.outline(contents, options)
  local words = {}
  for position, event in ipairs(M.events(contents, options)) do
    words[position] = (event.action == "allocate" and "+" or "-") .. event.bytes
  end
  return table.concat(words, " ")
end

--- A pool on a simulated card of its own.
function M.pool(memory)
  local device <close> = assert(gpumem.simulator { memory = memory })
  return (assert(gpumem.resource.pool(device)))
end

function M.replay(contents, options)
  local pool <close> = M.pool()
  local result, message = trace.replay(M.load(contents, options), pool)
  return result or error(message, 2)
end

function M.notes(contents, options)
  return table.concat(M.replay(contents, options).notes, "\n")
end

--- Asserts that loading fails with `kind`, and a message that has the path and each of the phrases.
function M.refuses(contents, kind, ...)
  local path = support.temp_file("bad_trace", contents)
  local message = support.fails(kind, trace.load(path))
  for _, phrase in ipairs { path, ... } do
    assert.matches(phrase, message, 1, true)
  end
end

return M
