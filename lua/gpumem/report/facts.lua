-- All that a report says in words. The page's scripts only lay these out.

local caveats = require "gpumem.report.caveats"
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
---@field verdict? { passed: boolean?, text: string }
---@field tiles { label: string, value: string, detail: string? }[]
---@field layouts { name: string, reserved_name: string?, last_moment: integer? }[] As packed.
---@field capacity? integer
---@field aggregated? boolean Whether blocks were left out.
---@field incomplete? boolean Whether the most that the charts show may be less than the peak.
---@field phases { name: string, moment: integer }[]
---@field failures gpumem.report.Entry[]
---@field findings gpumem.report.Entry[]
---@field refusals gpumem.report.Entry[] Recorded operations that failed.
---@field assertions { name: string, value: number?, max_value: number, passed: boolean }[]
---@field notes string[]
---@field allocators? string[][] The cells of their table.
---@field advice? string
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
  local idle = request.idle_private_bytes
  return ("%s was live, in %s%s.%s"):format(size(request.live_bytes),
    words.count(request.live_blocks, "block"),
    idle and (", and private pools held %s more"):format(size(idle)) or "", blame)
end

---@param about table
function Facts:add_peak(about)
  local blocks = 0
  for _, holder in ipairs(about.peak_holders) do
    blocks = blocks + holder.blocks
  end
  local refused = (about.recorded_peak_live_bytes or math.maxinteger) < about.peak_live_bytes
  self:tile("Peak live", size(about.peak_live_bytes),
    refused and "with a request that was refused" or "in " .. words.count(blocks, "block"))
end

---@param known gpumem.Incomplete
---@param reserved_name string
function Facts:add_incomplete(known, reserved_name)
  self.incomplete = true
  self.verdict = { text = "Incomplete history" }
  self:tile("Peak live", "Not known", "at least " .. size(known.live_bytes))
  if known.reserved_bytes then
    self:tile(reserved_name, size(known.reserved_bytes), "or more")
  end
  table.insert(self.failures,
    { title = caveats.incomplete(known), message = caveats.HOW_TO_RECORD })
end

---@param about table What describe_trace gives.
function Facts:add_trace(about)
  local format = words.FORMATS[about.format]
  local recorder = about.format ~= "gpumem" and format.recorder
  self:tile("Allocations", words.number(about.allocations),
    "on " .. words.count(about.streams, "stream"))
  self.layouts[1] = {
    name = recorder and "As recorded by " .. recorder or "As recorded",
    reserved_name = recorder and "Reserved by " .. recorder or "Reserved",
  }
  if about.incomplete then
    self:add_incomplete(about.incomplete, self.layouts[1].reserved_name)
  else
    self:add_peak(about)
  end
  if about.recorded_peak_reserved_bytes then
    self:reserved_tile(self.layouts[1].reserved_name, about.recorded_peak_reserved_bytes,
      about.recorded_peak_live_bytes)
  end
  if about.private_pools then
    self:tile("In private pools", size(about.private_bytes), "of CUDA graphs or MemPool")
    self:note("%s", caveats.private_pools(about))
  end
  for _, failure in ipairs(about.failures) do
    table.insert(self.refusals, { title = failure_title(failure), moment = failure.moment })
  end
  if about.failures_omitted > 0 then
    self:note("Left out %s before the last.",
      words.count(about.failures_omitted, "failed operation"))
  end
end

---For a job's trace, whose last refusal may be what ended it.
---@param about table
function Facts:add_recorded_oom(about)
  local oom = about.recorded_oom
  if oom then
    table.insert(self.failures, {
      title = "The recorded job ran out of memory on a request of " .. describe_request(oom)
        .. (oom.survived and ", and went on" or ""),
      message = circumstances(oom),
      moment = about.oom_moment,
    })
  end
end

---@param bytes integer
---@param oom? gpumem.RecordedOom
function Facts:add_smallest_card(bytes, oom)
  self:tile("Smallest card that fits", size(bytes),
    ("--memory %dMiB%s"):format(bytes >> 20, caveats.is_fatal(oom) and ", or more" or ""))
  self:note("The smallest card leaves out the CUDA context and other memory that is not in the "
    .. "trace.%s", oom and " " .. caveats.card(oom) or "")
end

---@param result gpumem.ReplayResult
---@return { passed: boolean, text: string }
local function fitting(result)
  local verb = caveats.fits(result.recorded_oom):gsub("^.", string.upper)
  return { passed = true, text = ("%s in %s"):format(verb, size(result.capacity_bytes)) }
end

---@param result gpumem.ReplayResult
---@param resource string Such as "gpumem's pool".
function Facts:add_replay(result, resource)
  local name, failure = resource, result.failure
  self.capacity = result.capacity_bytes
  self.layouts[2] = {
    name = "Replayed through " .. name,
    -- A curve that ends at a failure is plain to see. Others need a figure that means something.
    reserved_name = (result.peak_reserved_bytes or failure and not result.incomplete)
      and "Reserved by " .. name or nil,
    last_moment = failure and failure.event - 1,
  }
  if result.peak_reserved_bytes then
    self:reserved_tile("Reserved by " .. name, result.peak_reserved_bytes, result.peak_live_bytes)
  end
  if result.smallest_memory_bytes and not result.verdict then
    self:add_smallest_card(result.smallest_memory_bytes, result.recorded_oom)
  end
  if result.peak_reserved_bytes then
    self.verdict = fitting(result)
  elseif not failure and not result.incomplete then
    self.verdict = { text = "Completed" }
    self:note("%s", caveats.NOT_MODELLED)
  end
  if not failure then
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

---For a snapshot, what counts is PyTorch's own allocator.
---@param result gpumem.ReplayResult
function Facts:add_alternatives(result)
  local own = result.resources[1]
  self.allocators, self.advice = caveats.table(result), result.verdict
  for _, note in ipairs(caveats.head_starts(result)) do
    self:note("%s", note)
  end
  if result.verdict then
    self.verdict = own.completed and fitting(result) or self.verdict
    self:add_smallest_card(own.smallest_memory_bytes, result.recorded_oom)
    self.notes[#self.notes + 1] = result.modelled_peak_reserved_bytes and caveats.model(result)
  end
  for position, row in ipairs(result.resources) do
    if result.completed and not row.completed and (position == 1 or not result.verdict) then
      self.verdict = { passed = false, text = "Does not fit in " .. size(result.capacity_bytes) }
    end
  end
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
