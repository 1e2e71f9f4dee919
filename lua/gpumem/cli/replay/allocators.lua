--- The allocators that --resource can name, and how each is replayed and given its smallest card.
local allocator_file = require "gpumem.allocators.file"
local fit = require "gpumem.cli.replay.fit"
local gpumem = require "gpumem"
local progress_line = require "gpumem.cli.progress"
local replay_trace = require "gpumem.trace.replay"
local settings = require "gpumem.allocators.torch.settings"
local values = require "gpumem.internal.values"

local R, format_size = gpumem.resource, gpumem._internal.format_size

---@class gpumem.cli.Allocator
---@field kind "pool"|"async"|"direct"|"torch"|"file"
---@field name string as --resource spells it
---@field options table
---@field make gpumem.allocators.Maker

local allocators = {}

local MAKERS = {
  pool = R.pool,
  async = function(device) return R.async(device) end,
  direct = function(device) return R.direct(device) end,
  torch = require "gpumem.allocators.torch",
}

---@param kind string
---@param options table
---@return string? why
local function check_options(kind, options)
  if kind == "torch" then
    return select(2, settings.read(options))
  end
  for _, name in ipairs(kind == "file" and {} or values.sorted_keys(options)) do
    if kind ~= "pool" or name ~= "page_size" then
      return ("%s has no setting '%s'%s"):format(kind, name,
        kind == "pool" and ", only page_size" or "")
    end
    local _, why = gpumem._internal.parse_size(options[name])
    if why then
      return "page_size: " .. why
    end
  end
end

---@param word string NAME or NAME:key=value,...
---@return gpumem.cli.Allocator? allocator, string? message
function allocators.parse(word)
  local name, text = word:match("^(.-%.lua):(.*)$")
  if not name then
    name, text = word:match(word:find("%.lua$") and "(.*)(.*)" or "([^:]*):?(.*)")
  end
  local kind = name:find("%.lua$") and "file" or name
  if kind ~= "file" and not MAKERS[kind] or name == "file" then
    return nil, ("--resource must be pool, async, direct, torch or FILE.lua, not '%s'"):format(name)
  end
  local options, why = settings.parse(text)
  why = why or check_options(kind, options --[[@as table]])
  local make = MAKERS[kind] ---@type function?
  if not why and not make then
    for key, value in pairs(options --[[@as table]]) do
      options[key] = type(value) == "string" and gpumem._internal.parse_size(value) or value
    end
    make, why = allocator_file.load(name)
  end
  if why then
    return nil, "--resource: " .. why
  end
  return { kind = kind, name = word, options = options, make = make }
end

--- PyTorch's allocator, with these changes to the settings that the trace recorded.
---@param recording gpumem.torch.Recording
---@param changes gpumem.torch.Options
---@return gpumem.cli.Allocator
function allocators.torch(recording, changes)
  local options = {}
  for _, source in ipairs { recording.options, changes } do
    for name, value in pairs(source) do
      options[name] = value
    end
  end
  local name = next(options) and "torch:" .. settings.format(options, "=") or "torch"
  return { kind = "torch", name = name, options = options, make = MAKERS.torch }
end

---@param allocator gpumem.cli.Allocator
---@param device gpumem.Device
---@param limit? integer
---@return gpumem.Resource? resource, string? message, gpumem.Kind? kind
local function make_resource(allocator, device, limit)
  local options = {}
  for name, value in pairs(allocator.options) do
    options[name] = value
  end
  if allocator.kind == "file" then
    return allocator_file.limit(limit, allocator.make(device, options))
  end
  local takes_limit = allocator.kind == "pool" or allocator.kind == "torch"
  options.limit = options.limit or takes_limit and limit or nil
  local resource, message, kind = allocator.make(device, options)
  if not resource or not limit or takes_limit and not allocator.options.limit then
    return resource, message, kind
  end
  local inner <close> = resource
  return R.budget(inner, limit)
end

---@param card { device: string, memory: integer? }
---@return gpumem.Device? device, string? message, gpumem.Kind? kind
local function open_device(card)
  if card.device == "sim" then
    return gpumem.simulator { memory = card.memory }
  end
  return gpumem.device(card.device)
end

--- Closes what it opens: the collector cannot feel a card's memory, and a search makes many cards.
---@param allocator gpumem.cli.Allocator
---@param trace gpumem.Trace
---@param card { device: string, memory: integer? }
---@param label string
---@param replay? function in place of gpumem.trace.replay's
---@return gpumem.ReplayResult? result, string? message, gpumem.Kind? kind
function allocators.replay(allocator, trace, card, label, replay)
  local device <close>, device_message, device_kind = open_device(card)
  if not device then
    return nil, device_message, device_kind
  end
  local limit = (allocator.kind == "torch" or card.device ~= "sim") and card.memory or nil
  local audit <close> = allocator.kind == "file" and allocator_file.audit(device)
  local resource <close>, message, kind = make_resource(allocator, device, limit)
  if not resource then
    return nil, message, kind
  elseif not select(2, gpumem._internal.is_on(resource, device)) then
    return values.fail("Script", "its memory is pinned or managed, so no card would limit it")
  end
  local progress, _ <close> = progress_line(label)
  local result, why, failure = (replay or replay_trace)(trace, resource, progress)
  local has_raised = not result or result.failure and result.failure.kind == "Script"
  local fault = audit and not has_raised and allocator_file.finish(resource, device)
  if fault then
    return nil, fault, "Script"
  end
  return result, not result and why --[[@as string]] or nil, failure
end

---@param recording gpumem.torch.Recording
---@param options gpumem.torch.Options
---@param least integer
---@return integer? bytes, string? message
local function smallest_for_torch(recording, options, least)
  local function completes(bytes)
    local completed, segments = recording:simulate(options, bytes)
    -- A threshold is a part of the card, so there every size differs.
    return completed, not options.garbage_collection_threshold
      and (completed and segments.peak or math.min(segments.least_refused - 1, fit.LARGEST)) or nil
  end
  local completed, segments = recording:simulate(options, fit.LARGEST)
  if not completed then
    return nil, "no simulated card is large enough"
  end
  return fit.search(least, completes,
    not options.garbage_collection_threshold and segments.peak or nil)
end

---@param allocator gpumem.cli.Allocator
---@param job gpumem.cli.Job
---@param least integer a lower bound
---@return integer? bytes, string? message
function allocators.smallest_card(allocator, job, least)
  if allocator.kind == "torch" then
    return smallest_for_torch(job.recording, allocator.options, least)
  end
  return fit.search(least, function(bytes)
    local result, message = allocators.replay(allocator, job.trace,
      { device = "sim", memory = bytes }, "Trying a card of " .. format_size(bytes))
    -- A user's allocator may well raise when its upstream is full.
    if allocator.kind == "file" then
      return result ~= nil and result.completed
    elseif not result then
      return nil, message
    elseif result.failure and result.failure.kind ~= "OutOfMemory" then
      return nil, result.failure.message
    end
    return result.completed
  end)
end

return allocators
