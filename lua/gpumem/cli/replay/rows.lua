--- Several allocators side by side on one trace: those that were named, or for a snapshot PyTorch's
--- own and the alternatives to it.
local allocators = require "gpumem.cli.replay.allocators"
local fit = require "gpumem.cli.replay.fit"
local progress_line = require "gpumem.cli.progress"
local settings = require "gpumem.allocators.torch.settings"
local verdict = require "gpumem.cli.replay.verdict"

---@class gpumem.ResourceRow
---@field name string as --resource spells it
---@field setting? string for PyTorch's allocator, the value of PYTORCH_CUDA_ALLOC_CONF
---@field completed boolean
---@field peak_reserved_bytes? integer
---@field smallest_memory_bytes? integer
---@field baseline_bytes? integer what the recorded settings need, if measured in this row's way

local rows = {}

local FIXED_SEGMENTS = {
  { expandable_segments = true }, { max_split_size_mb = 128 }, { max_split_size_mb = 512 },
  { roundup_power2_divisions = 4 },
}
local EXPANDABLE_SEGMENTS = { { expandable_segments = false }, { roundup_power2_divisions = 4 } }

--- PyTorch's as it was recorded comes first, and the pool last.
---@param recording gpumem.torch.Recording
---@return gpumem.cli.Allocator[]
function rows.alternatives(recording)
  local list = { allocators.torch(recording, {}) }
  for _, changes in ipairs(recording.is_expandable and EXPANDABLE_SEGMENTS or FIXED_SEGMENTS) do
    local other = allocators.torch(recording, changes)
    list[#list + 1] = other.name ~= list[1].name and other or nil
  end
  list[#list + 1] = assert(allocators.parse "pool")
  return list
end

---@param allocator gpumem.cli.Allocator
---@param job gpumem.cli.Job
---@param capacity integer
---@return gpumem.ResourceRow
local function simulate(allocator, job, capacity)
  local completed, segments = job.recording:simulate(allocator.options, capacity)
  return {
    name = allocator.name, setting = settings.format(allocator.options, ":"), completed = completed,
    peak_reserved_bytes = completed and segments.peak or nil,
  }
end

--- What happened on the job's card, and on the replay's, overrides the search, which can pass over
--- a size.
---@param row gpumem.ResourceRow
---@param allocator gpumem.cli.Allocator
---@param job gpumem.cli.Job
---@param result gpumem.ReplayResult
local function add_smallest_card(row, allocator, job, result)
  local capacity = result.capacity_bytes
  local is_as_recorded = allocator.kind == "torch"
    and allocator.name == allocators.torch(job.recording, {}).name
  local too_small = is_as_recorded and verdict.room_at(result.recorded_oom) or 0
  local bytes = allocators.smallest_card(allocator, job,
    math.max(assert(result.peak_live_bytes), math.min(too_small, fit.LARGEST) + 1))
  if bytes and bytes <= capacity and not row.completed then
    bytes = allocators.smallest_card(allocator, job, capacity + 1)
  elseif bytes and row.completed and allocator.kind == "torch" then
    bytes = math.max(math.min(bytes, capacity // fit.STEP * fit.STEP), fit.STEP)
  end
  row.smallest_memory_bytes = bytes
end

--- The recorded settings are held to what happened on the job's card, and the other kind of
--- segments cannot start from those of a late recording. Neither is a setting's doing.
---@param job gpumem.cli.Job
---@param result gpumem.ReplayResult
---@return fun(row: gpumem.ResourceRow, allocator: gpumem.cli.Allocator) add_baseline
local function baselines(job, result)
  local known = {}
  return function(row, allocator)
    local recorded = allocators.torch(job.recording, {})
    local is_expandable = assert(settings.read(allocator.options)).is_expandable
    local afresh = is_expandable ~= job.recording.is_expandable and job.recording:afresh()
    if allocator.name == recorded.name or not (afresh or verdict.room_at(result.recorded_oom)) then
      return
    end
    local way = afresh and "afresh" or "alike"
    known[way] = known[way] or allocators.smallest_card(recorded,
      { trace = job.trace, recording = afresh or job.recording }, result.peak_live_bytes)
    row.baseline_bytes = known[way]
  end
end

---@param list gpumem.cli.Allocator[]
---@param job gpumem.cli.Job
---@param result gpumem.ReplayResult
---@param replay fun(allocator: gpumem.cli.Allocator): gpumem.ReplayResult?, string?, gpumem.Kind?
---@return gpumem.ResourceRow[]? rows, string? message, gpumem.Kind? kind
function rows.measure(list, job, result, replay)
  local measured, add_baseline = {}, baselines(job, result)
  local progress, _ <close> = progress_line("Comparing allocators")
  for position, allocator in ipairs(list) do
    if progress then
      progress(position - 1, #list, allocator.name)
    end
    local row = allocator.kind == "torch" and simulate(allocator, job, result.capacity_bytes)
    if not row then
      local own, message, kind = replay(allocator)
      if not own then
        return nil, message, kind
      end
      row = {
        name = allocator.name, completed = own.completed,
        peak_reserved_bytes = own.peak_reserved_bytes,
      }
    end
    if result.incomplete then
      row.peak_reserved_bytes = nil
    elseif allocator.kind ~= "async" and allocator.kind ~= "direct" then
      add_smallest_card(row, allocator, job, result)
      if allocator.kind == "torch" then
        add_baseline(row, allocator)
      end
    end
    measured[position] = row
  end
  return measured
end

return rows
