-- Writes one self-contained HTML file about a run, a replay, a trace or some records.

local files = require "gpumem.internal.files"
local misuse = require "gpumem.internal.misuse"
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
local function find_wrong_item(options)
  for key, fields in pairs(ITEMS) do
    for position, item in ipairs(options[key] or {}) do
      for field, wanted in pairs(fields) do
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
    local name = values.type_of(source)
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
function report.write(path, source, options, ...)
  misuse.no_more(3, ...)
  if options == nil then
    options = {}
  end
  misuse.expect(path, "string", "the path")
  misuse.raise(misuse.of_options(options, OPTIONS) or find_wrong_item(options))
  local read = reader_for(source)
  if not read then
    error(("cannot report %s; give the result of a run or a replay, a trace, a memory sink or a "
      .. "list of records"):format(values.show(source)), 2)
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
