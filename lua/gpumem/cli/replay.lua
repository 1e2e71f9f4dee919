-- gpumem replay: runs a recorded trace through one allocator, or several.

local Recording = require "gpumem.allocators.torch.recording"
local allocators = require "gpumem.cli.replay.allocators"
local compare = require "gpumem.cli.replay.compare"
local convert = require "gpumem.cli.convert"
local fit = require "gpumem.cli.replay.fit"
local grouping = require "gpumem.trace.grouping"
local history = require "gpumem.report.history"
local report = require "gpumem.cli.report"
local rows = require "gpumem.cli.replay.rows"
local text = require "gpumem.cli.replay.text"
local trace = require "gpumem.trace"
local verdict = require "gpumem.cli.replay.verdict"
local words = require "gpumem.internal.words"

---@class gpumem.cli.Job
---@field trace gpumem.Trace
---@field recording gpumem.torch.Recording made when it is first needed

local internal = require("gpumem")._internal

local function parse_memory(word)
  local bytes, message = internal.parse_size(word)
  if not bytes then
    return nil, "--memory: " .. message
  elseif bytes == 0 then
    return nil, "--memory must be more than 0 bytes"
  end
  return bytes
end

local function configure(command)
  command:argument(
    "trace",
    "A PyTorch snapshot or profile, a gpumem or RMM log, or an interval file; - for standard input."
  )
  command
    :option("--resource", "The allocator: pool, async, direct, torch or FILE.lua, with any "
      .. "settings as in torch:expandable_segments=True. Repeat it to compare. (default: pool; "
      .. "for a snapshot also PyTorch's, with several settings)")
    :argname("<name>")
    :count("*")
  command
    :option("--memory", "The simulated card's size, such as 24GiB; on other devices, a limit.")
    :argname("<size>")
    :convert(parse_memory)
  command:flag("--fit", "Also find the smallest simulated card on which it completes.")
  command
    :option("--gpu", "Which GPU of the trace. (default: the one with the most events)")
    :argname("<n>")
    :convert(convert.integer("--gpu", 0))
  command
    :option("--by", "How to group the holders: tag, stack, stream or role. (default: tag)")
    :argname("<grouping>")
    :convert(function(word) return grouping.check(word, "--by") end)
  command:option("--compare", "Also show what grew since another trace."):argname("<other>")
  report.add(command)
end

---@param args table
---@return gpumem.cli.Allocator[]? named, string? message
local function parse_allocators(args)
  local named = {}
  for position, word in ipairs(args.resource) do
    local allocator, why = allocators.parse(word)
    if not allocator then
      return nil, why
    elseif args.fit and #args.resource == 1
      and (allocator.kind == "async" or allocator.kind == "direct") then
      return nil, ("--fit needs --resource pool, torch or FILE.lua: the simulator does not model "
        .. "how the driver rounds and places memory for %s, so its card would be too small")
        :format(allocator.kind)
    end
    named[position] = allocator
  end
  return named
end

--- An error in a user's allocator is bad input, and no result.
---@param allocator gpumem.cli.Allocator
---@param job gpumem.cli.Job
---@param args table
---@param keep? function in place of the plain replay
---@return gpumem.ReplayResult? result, string? message, gpumem.Kind? kind
local function replay_once(allocator, job, args, keep)
  local result, message, kind = allocators.replay(allocator, job.trace, args, "Replaying", keep)
  local failure = result and result.failure
  if failure and failure.kind == "Script" then
    result, message, kind = nil, failure.message, "Script"
  end
  if message and kind == "Script" then
    message = ("--resource %s: %s"):format(allocator.name, message)
  end
  return result, message, kind
end

---@param result gpumem.ReplayResult
---@param allocator gpumem.cli.Allocator
---@param job gpumem.cli.Job
---@param row? gpumem.ResourceRow the allocator's, if there is a table
---@return boolean found
local function add_smallest_card(result, allocator, job, row)
  local known = result.incomplete
  local bytes, reason = row and row.smallest_memory_bytes, nil
  if not bytes then
    local peak = known and known.live_bytes or assert(result.peak_live_bytes)
    bytes, reason = allocators.smallest_card(allocator, job, peak)
  end
  if not bytes then
    table.insert(result.notes, ("Found no card that fits: %s."):format(reason))
  elseif known then
    known.memory_bytes = bytes
  else
    result.smallest_memory_bytes = bytes
  end
  return bytes ~= nil
end

--- Shows how far the model can be trusted on this snapshot.
---@param result gpumem.ReplayResult
---@param recording gpumem.torch.Recording
local function add_model_check(result, recording)
  local room = verdict.room_at(result.recorded_oom)
  local _, segments =
    recording:simulate(recording.options, math.min(room or fit.LARGEST, fit.LARGEST), true)
  result.modelled_peak_reserved_bytes = result.recorded_peak_reserved_bytes and segments.peak
end

---@param named gpumem.cli.Allocator[]
---@param job gpumem.cli.Job
---@param args table
---@return gpumem.ReplayResult? result, boolean|string? passed_or_message, gpumem.Kind? kind
local function replay_all(named, job, args)
  for position, allocator in ipairs(named) do
    named[position] = allocator.kind == "torch"
      and allocators.torch(job.recording, allocator.options) or allocator
  end
  local first = named[1] or assert(allocators.parse "pool")
  local result, message, kind = replay_once(first, job, args, args.report and history.replay)
  if not result then
    return nil, message, kind
  end
  args.allocator = first.name
  local advises = #named == 0 and result.format == "pytorch" and not result.incomplete
    and result.allocations > 0
  local passed, own_row = result.completed, nil
  if advises or #named > 1 then
    result.resources, message, kind = rows.measure(
      advises and rows.alternatives(job.recording) or named, job, result, function(allocator)
        if allocator.name == first.name then
          return result
        end
        return replay_once(allocator, job, args)
      end)
    if not result.resources then
      return nil, message, kind
    end
    for _, row in ipairs(result.resources) do
      passed = passed and row.completed
      own_row = row.name == first.name and row or own_row
    end
  end
  if advises then
    add_model_check(result, job.recording)
    result.verdict = verdict.of(result, job.trace, args.memory ~= nil)
    own_row, args.advises = result.resources[1], true
    return result, own_row.completed and (not args.fit or own_row.smallest_memory_bytes ~= nil)
  end
  local can_fit = first.kind ~= "async" and first.kind ~= "direct"
  return result,
    (not (args.fit and can_fit) or add_smallest_card(result, first, job, own_row)) and passed
end

--- A snapshot's job runs on PyTorch's allocator, so its outcome replaces the pool's.
---@param result gpumem.ReplayResult
---@param job gpumem.cli.Job
---@param args table
local function take_outcome_of_pytorch(result, job, args)
  local row = result.resources[1]
  local failed = not row.completed and allocators.replay(allocators.torch(job.recording, {}),
    job.trace, { device = "sim", memory = result.capacity_bytes }, "Replaying")
  result.completed = row.completed
  result.failure = failed and grouping.apply(failed, job.trace, args.by).failure or nil
  result.smallest_memory_bytes = args.fit and row.smallest_memory_bytes or nil
  args.allocator = row.name
end

---@param args table
---@return gpumem.ReplayResult? result, boolean|string? passed_or_message, gpumem.Kind? kind
local function replay(args)
  local path = args.trace == "-" and "/dev/stdin" or args.trace
  local named, objection = parse_allocators(args)
  objection = objection or report.check(args.report, path)
  if not named or objection then
    return nil, objection
  end
  local loaded <close>, load_message, load_kind = trace.load(path, { gpu = args.gpu })
  if not loaded then
    return nil, load_message, load_kind
  end
  local comparison, compare_message, compare_kind = compare.run(loaded, args)
  if compare_message then
    return nil, compare_message, compare_kind
  end
  local job = setmetatable({ trace = loaded }, {
    __index = function(self, key)
      self[key] = Recording.of(loaded)
      return self[key]
    end,
  })
  local result, passed, kind = replay_all(named, job, args)
  if not result then
    return nil, passed, kind
  end
  grouping.apply(result, loaded, args.by)
  result.comparison = comparison
  local title = args.trace == "-" and "Standard input" or args.trace:match "[^/]*$"
  -- The report charts the pool's replay, so it needs the pool's failure.
  local is_written = report.write(args.report, result, title)
  if args.advises then
    take_outcome_of_pytorch(result, job, args)
  end
  return result, is_written and passed
end

--- A complaint may quote a file's name or its contents.
local function run(args)
  local result, outcome, kind = replay(args)
  if not result then
    return nil, words.printable(tostring(outcome)), kind
  end
  return result, outcome
end

---@type gpumem.cli.Command
return {
  name = "replay",
  summary = "Replay an allocation trace: its peak, who held it, and what would make it fit.",
  configure = configure,
  run = run,
  show = text.show,
}
