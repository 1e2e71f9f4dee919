-- All that a report says in words. The page's scripts only lay these out.

local gpumem = require "gpumem"
local words = require "gpumem.internal.words"

local size = gpumem._internal.format_size

---A failure or a finding. With a moment, a count of events, it is marked in the charts.
---@class gpumem.report.Entry
---@field title string
---@field message? string
---@field command? string
---@field moment? integer
---@field expected? boolean

---@class gpumem.report.Facts
---@field title string
---@field subtitle string
---@field version string
---@field verdict? { passed: boolean, text: string }
---@field tiles { label: string, value: string, detail: string? }[]
---@field layouts { name: string, reserved_name: string, last_moment: integer? }[] As packed.
---@field capacity? integer
---@field aggregated? boolean Whether blocks were left out.
---@field phases { name: string, moment: integer }[]
---@field failures gpumem.report.Entry[]
---@field findings gpumem.report.Entry[]
---@field refusals gpumem.report.Entry[] Recorded operations that failed.
---@field assertions { name: string, value: number?, max_value: number, passed: boolean }[]
---@field notes string[]
local Facts = {}
Facts.__index = Facts

---@param title string
---@return gpumem.report.Facts
function Facts.new(title)
  return setmetatable({
    title = title, subtitle = "", version = gpumem.version, tiles = {}, layouts = {}, phases = {},
    failures = {}, findings = {}, refusals = {}, assertions = {}, notes = {},
  }, Facts)
end

---A copy whose lists can grow without changing the original's.
---@param facts gpumem.report.Facts
---@return gpumem.report.Facts
function Facts.copy(facts)
  local copy = {}
  for key, value in pairs(facts) do
    copy[key] = type(value) == "table" and table.move(value, 1, #value, 1, {}) or value
  end
  return setmetatable(copy, Facts)
end

---@param label string
---@param value string
---@param detail? string
function Facts:tile(label, value, detail)
  table.insert(self.tiles, { label = label, value = value, detail = detail })
end

---@param format string
---@param ... any
function Facts:note(format, ...)
  table.insert(self.notes, format:format(...))
end

---@param label string
---@param reserved integer
---@param live integer
function Facts:reserved_tile(label, reserved, live)
  self:tile(label, size(reserved), reserved >= live and live > 0
    and words.percent(reserved - live, live) .. " more than was live" or nil)
end

---@param request { bytes: integer, tag: string }
---@return string
local function describe_request(request)
  return size(request.bytes) .. (request.tag ~= "untagged" and " for " .. request.tag or "")
end

---@param operation { kind: string, action: string, bytes: integer, tag: string }
---@return string
local function failure_title(operation)
  return operation.kind .. (operation.action == "allocate" and ": a request of " or ": a free of ")
    .. describe_request(operation)
end

---@param request gpumem.RefusedRequest
---@return string
local function circumstances(request)
  local blame = request.fragmentation == nil and ""
    or request.fragmentation and " There was room in all: fragmentation or rounding was to blame."
    or " Fragmentation was not to blame."
  return ("%s was live, in %s.%s"):format(size(request.live_bytes),
    words.count(request.live_blocks, "block"), blame)
end

---@param about table What describe_trace gives.
function Facts:add_trace(about)
  local format = words.FORMATS[about.format]
  local recorder = about.format ~= "gpumem" and format.recorder
  local blocks = 0
  for _, holder in ipairs(about.peak_holders) do
    blocks = blocks + holder.blocks
  end
  self:tile("Allocations", words.number(about.allocations),
    "on " .. words.count(about.streams, "stream"))
  local refused = (about.recorded_peak_live_bytes or math.maxinteger) < about.peak_live_bytes
  self:tile("Peak live", size(about.peak_live_bytes),
    refused and "with a request that was refused" or "in " .. words.count(blocks, "block"))
  self.layouts[1] = {
    name = recorder and "As recorded by " .. recorder or "As recorded",
    reserved_name = recorder and "Reserved by " .. recorder or "Reserved",
  }
  if about.recorded_peak_reserved_bytes then
    self:reserved_tile(self.layouts[1].reserved_name, about.recorded_peak_reserved_bytes,
      about.recorded_peak_live_bytes)
  end
  for _, failure in ipairs(about.failures) do
    table.insert(self.refusals, { title = failure_title(failure), moment = failure.moment })
  end
  if about.failures_omitted > 0 then
    self:note("Left out %s before the last.",
      words.count(about.failures_omitted, "failed operation"))
  end
end

---For a job's trace, whose last refusal is most likely what ended it.
---@param about table
function Facts:add_recorded_oom(about)
  local oom = about.recorded_oom
  if oom then
    table.insert(self.failures, {
      title = "The recorded job ran out of memory on a request of " .. describe_request(oom),
      message = circumstances(oom),
      moment = about.oom_moment,
    })
  end
end

---@param result gpumem.ReplayResult
---@param resource string
function Facts:add_replay(result, resource)
  local name, failure = "gpumem's " .. resource, result.failure
  self.capacity = result.capacity_bytes
  self.layouts[2] = {
    name = "Replayed through " .. name,
    reserved_name = "Reserved by " .. name,
    last_moment = failure and failure.event - 1,
  }
  self:reserved_tile(self.layouts[2].reserved_name, result.peak_reserved_bytes,
    failure and 0 or result.peak_live_bytes)
  if result.smallest_memory_bytes then
    self:tile("Smallest card that fits", size(result.smallest_memory_bytes),
      ("--memory %dMiB"):format(result.smallest_memory_bytes >> 20))
  end
  if not failure then
    self.verdict = { passed = true, text = "Fits in " .. size(result.capacity_bytes) }
    return
  end
  self.verdict = { passed = false, text = failure.fragmentation == nil and "Did not complete"
    or "Does not fit in " .. size(result.capacity_bytes) }
  table.insert(self.failures, 1, {
    title = "The replay stopped on " .. failure_title(failure),
    message = failure.message .. "\n" .. circumstances(failure),
    moment = failure.event - 1,
  })
end

---@param finding gpumem.Finding
---@return gpumem.report.Entry
function Facts:add_finding(finding)
  local entry = {
    title = finding.kind .. (finding.tag and " in " .. finding.tag or ""),
    message = finding.message:gsub("^%u%a+: ", ""),
  }
  table.insert(self.findings, entry)
  return entry
end

---@param results gpumem.AssertionResult[]
function Facts:add_assertions(results)
  for _, result in ipairs(results) do
    table.insert(self.assertions, {
      name = result.name, passed = result.passed,
      value = result.value, max_value = result.max_value,
    })
  end
end

return Facts
