-- Writes one self-contained HTML file about a run, a replay, a trace or some records.

local files = require "gpumem.internal.files"
local page = require "gpumem.report.page"
local read_run = require "gpumem.report.run"
local sources = require "gpumem.report.sources"
local values = require "gpumem.internal.values"

---@class gpumem.report.Options
---@field title? string
---@field findings? gpumem.Finding[] What device:findings gives.
---@field assertions? gpumem.AssertionResult[] The list that golden.evaluate gives.

---@alias gpumem.report.Source
---| gpumem.scenario.Result
---| gpumem.ReplayResult
---| gpumem.Trace
---| gpumem.Sink
---| gpumem.Record[]

local OPTIONS = { title = "string", findings = "table", assertions = "table" }

---The fields that each item of an option's list must have.
local ITEMS = {
  findings = { kind = "string", message = "string" },
  assertions = { name = "string", max_value = "number", passed = "boolean" },
}

---@param options table
---@return string?
local function find_misuse(options)
  for key, value in pairs(options) do
    if not OPTIONS[key] then
      return ("unknown option %s; the options are %s"):format(values.show(key),
        table.concat(values.sorted_keys(OPTIONS), ", "))
    elseif type(value) ~= OPTIONS[key] then
      return ("%s must be a %s, not %s"):format(key, OPTIONS[key], values.show(value))
    end
    for position, item in ipairs(ITEMS[key] and value or {}) do
      for field, wanted in pairs(ITEMS[key]) do
        if type(item) ~= "table" or type(item[field]) ~= wanted then
          return ("%s[%d].%s must be a %s"):format(key, position, field, wanted)
        end
      end
    end
  end
end

---@param source any
---@return function?
local function reader_for(source)
  if type(source) == "userdata" then
    local name = tostring(source):match("^gpumem%.(%a+)")
    return name == "trace" and sources.trace or name == "sink" and sources.records or nil
  elseif type(source) ~= "table" then
    return nil
  elseif source.completed ~= nil then
    return sources.replay
  elseif math.type(source.runs) == "integer" and type(source.failures) == "table" then
    return read_run
  end
  return (source[1] ~= nil or next(source) == nil) and sources.records or nil
end

local report = {}

---Replaces the file whole or not at all, and makes missing folders.
---@param path string
---@param source gpumem.report.Source
---@param options? gpumem.report.Options
---@return true? ok, string? message, gpumem.Kind? kind
function report.write(path, source, options)
  options = options or {}
  values.expect(path, "string", "the path")
  values.expect(options, "table", "the options")
  local read, misuse = reader_for(source), find_misuse(options)
  if not read then
    error(("cannot report %s; give the result of a run or a replay, a trace, a memory sink or a "
      .. "list of records"):format(values.show(source)), 2)
  elseif misuse then
    error(misuse, 2)
  end
  local facts, packed, kind = read(source)
  if not facts then
    return nil, packed, kind
  end
  facts.title = options.title or facts.title
  facts:add_assertions(options.assertions or {})
  for _, finding in ipairs(options.findings or {}) do
    facts:add_finding(finding)
  end
  local html, message, failure = page.render(facts, packed)
  if not html then
    return nil, message, failure
  end
  return files.write(path, html)
end

return report
