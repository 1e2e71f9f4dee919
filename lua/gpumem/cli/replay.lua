-- gpumem replay: runs a recorded trace through one of our resources.

local compare = require "gpumem.cli.replay.compare"
local convert = require "gpumem.cli.convert"
local gpumem = require "gpumem"
local fit = require "gpumem.cli.replay.fit"
local grouping = require "gpumem.trace.grouping"
local history = require "gpumem.report.history"
local progress_line = require "gpumem.cli.progress"
local report = require "gpumem.cli.report"
local text = require "gpumem.cli.replay.text"
local trace = require "gpumem.trace"
local words = require "gpumem.internal.words"

local internal = gpumem._internal

local function parse_memory(word)
  local bytes, message = internal.parse_size(word)
  if not bytes then
    return nil, "--memory: " .. message
  elseif bytes == 0 then
    return nil, "--memory must be more than 0 bytes"
  end
  return bytes
end

local function parse_resource(word)
  if word == "pool" or word == "async" or word == "direct" then
    return word
  end
  return nil, ("--resource must be pool, async or direct, not '%s'"):format(word)
end

local function configure(command)
  command:argument(
    "trace",
    "A PyTorch snapshot or profile, a gpumem or RMM log, or an interval file; - for standard input."
  )
  command
    :option("--resource", "The allocator to replay through: pool, async or direct.", "pool")
    :argname("<name>")
    :convert(parse_resource)
  command
    :option("--memory", "The simulated card's size, such as 24GiB; on other devices, a limit.")
    :argname("<size>")
    :convert(parse_memory)
  command:flag("--fit", "Also find the smallest simulated card on which the pool completes it.")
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

local function open_device(name, memory)
  if name == "sim" then
    return gpumem.simulator { memory = memory }
  end
  return gpumem.device(name)
end

local function make_resource(name, device, limit)
  if name == "pool" then
    return gpumem.resource.pool(device, { limit = limit })
  end
  local resource, message, kind = gpumem.resource[name](device)
  if not resource or not limit then
    return resource, message, kind
  end
  local inner <close> = resource
  return gpumem.resource.budget(inner, limit)
end

--- Closes what it opens: the collector cannot feel a card's memory, and a search makes many cards.
---@return gpumem.ReplayResult? result
---@return string? message
---@return gpumem.Kind? kind
local function replay_on(loaded, device_name, resource_name, memory, label, replay_trace)
  local device <close>, device_message, device_kind = open_device(device_name, memory)
  if not device then
    return nil, device_message, device_kind
  end
  local limit = device_name ~= "sim" and memory or nil
  local resource <close>, message, kind = make_resource(resource_name, device, limit)
  if not resource then
    return nil, message, kind
  end
  local progress, _ <close> = progress_line(label)
  return (replay_trace or internal.replay_trace)(loaded, resource, progress)
end

local function find_smallest_card(loaded, live_bytes)
  return fit.search(live_bytes, function(bytes)
    local label = "Trying a card of " .. internal.format_size(bytes)
    local result, message = replay_on(loaded, "sim", "pool", bytes, label)
    if not result then
      return nil, message
    elseif result.failure and result.failure.kind ~= "OutOfMemory" then
      return nil, result.failure.message
    end
    return result.completed
  end)
end

---@param result gpumem.ReplayResult
---@return boolean found
local function add_smallest_card(result, loaded)
  local known = result.incomplete
  local live_bytes = known and known.live_bytes or result.peak_live_bytes
  local bytes, reason = find_smallest_card(loaded, live_bytes)
  if not bytes then
    table.insert(result.notes, ("Found no card that fits: %s."):format(reason))
  elseif known then
    known.memory_bytes = bytes
  else
    result.smallest_memory_bytes = bytes
  end
  return bytes ~= nil
end

local function replay(args)
  if args.fit and args.resource ~= "pool" then
    return nil, ("--fit needs --resource pool: the simulator does not model how the driver rounds "
      .. "and places memory for %s, so its card would be too small"):format(args.resource)
  end
  local path = args.trace == "-" and "/dev/stdin" or args.trace
  local objection = report.check(args.report, path)
  if objection then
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
  local result, message, kind = replay_on(loaded, args.device, args.resource, args.memory,
    "Replaying", args.report and history.replay)
  if not result then
    return nil, message, kind
  end
  grouping.apply(result, loaded, args.by)
  result.comparison = comparison
  local found = not args.fit or add_smallest_card(result, loaded)
  local title = args.trace == "-" and "Standard input" or args.trace:match "[^/]*$"
  return result, report.write(args.report, result, title) and found and result.completed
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
  summary = "Replay an allocation trace: its peak, who held it, and the smallest card that fits.",
  configure = configure,
  run = run,
  show = text.show,
}
