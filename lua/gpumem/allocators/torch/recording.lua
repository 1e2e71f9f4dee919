-- What a snapshot tells of its allocator besides the requests: the settings, the memory that it
-- began with, the private pools and the calls of empty_cache. It leads a cache through all that.

local Cache = require "gpumem.allocators.torch.cache"
local blocks = require "gpumem.allocators.torch.blocks"
local internal = require("gpumem")._internal
local settings = require "gpumem.allocators.torch.settings"

local MiB = 1 << 20

---@class gpumem.torch.RecordedSegment
---@field moment integer How many events came before.
---@field change "early"|"reserved"|"released"|"emptied"
---@field address integer
---@field bytes integer
---@field stream integer
---@field pool integer

---@class gpumem.torch.Columns
---@field events integer[] A block's number, which is negative for its free.
---@field bytes integer[] By block, as are the next three.
---@field streams integer[]
---@field pools integer[] Empty if there are no private pools.
---@field early integer[] The addresses of the blocks that predate the recording, which come first.
---@field segments gpumem.torch.RecordedSegment[]
---@field settings string
---@field is_expandable boolean
---@field fatal_moment? integer Of the refusal that ended the job.

---What the allocator did just before one event.
---@class gpumem.torch.Cue
---@field emptied table<integer, true> The pools that the job had it empty.
---@field was_full? boolean It had to give memory back for this request.
---@field reserved? gpumem.torch.RecordedSegment

---@class gpumem.torch.Recording: gpumem.torch.Columns
---@field options gpumem.torch.Options As recorded.
---@field private starts_afresh? boolean
---@field private cues table<integer, gpumem.torch.Cue> By moment.
local Recording = {}
Recording.__index = Recording

---A threshold is left out, since it does nothing without a limit, which a snapshot lacks.
---@param columns gpumem.torch.Columns
---@return gpumem.torch.Options
local function recorded_options(columns)
  local options = {}
  for name, value in pairs(settings.parse(columns.settings) or {}) do
    options[name] = settings.read { [name] = value } and value or nil
  end
  options.garbage_collection_threshold, options.limit = nil, nil
  options.expandable_segments = columns.is_expandable or nil
  return options
end

---A release that names no empty_cache was to make room, if a request for more memory follows it.
---@param columns gpumem.torch.Columns
---@return table<integer, gpumem.torch.Cue>
local function find_cues(columns)
  local cues = {}
  for position = #columns.segments, 1, -1 do
    local segment = columns.segments[position]
    if segment.change ~= "early" then
      local cue = cues[segment.moment] or { emptied = {} }
      cues[segment.moment] = cue
      if segment.change == "reserved" then
        cue.reserved = cue.reserved or segment
      elseif segment.change == "released" and segment.pool == 0
        and (cue.reserved or segment.moment == columns.fatal_moment) then
        cue.was_full = true
      else
        cue.emptied[0], cue.emptied[segment.pool] = true, true
      end
    end
  end
  return cues
end

---@param trace gpumem.Trace
---@return gpumem.torch.Recording
function Recording.of(trace)
  local own <close> = internal.duplicate(trace)
  local self = internal.trace_columns(own)
  self.options, self.cues = recorded_options(self), find_cues(self)
  return setmetatable(self, Recording)
end

---@return gpumem.torch.Recording? afresh One that ignores the segments that it began with, if any.
function Recording:afresh()
  local first = self.segments[1]
  return first and first.change == "early"
    and setmetatable({ starts_afresh = true }, { __index = self }) or nil
end

---@param cache gpumem.torch.Cache
---@return boolean
function Recording:has_settings_of(cache)
  local own, other = assert(settings.read(self.options)), cache.settings
  return own.is_expandable == other.is_expandable and own.max_split == other.max_split
    and own.max_rounding == other.max_rounding
    and table.concat(own.divisions or {}, ",") == table.concat(other.divisions or {}, ",")
end

---@param cache gpumem.torch.Cache
---@return gpumem.torch.Segment[] homes By early block, where its segment could be had.
function Recording:adopt_early_segments(cache)
  local homes, block = {}, 1
  for _, segment in ipairs(self.segments) do
    if segment.change ~= "early" then
      break
    end
    while self.early[block] and self.early[block] < segment.address do
      block = block + 1
    end
    local first = block
    while self.early[block] and self.early[block] - segment.address < segment.bytes do
      block = block + 1
    end
    local is_small = segment.bytes == 2 * MiB or self.is_expandable
      and (segment.bytes % (20 * MiB) ~= 0 or block > first and self.bytes[first] <= MiB)
    local free = segment.bytes > 0 and segment.bytes % (2 * MiB) == 0 and cache.segments:adopt(
      cache:bin(segment.pool, is_small, segment.stream), segment.address, segment.bytes)
    for inside = first, block - 1 do
      homes[inside] = free and free.segment or nil
    end
  end
  return homes
end

---@param block gpumem.torch.Block|false Where to start looking.
---@param address integer
---@param bytes integer
---@return gpumem.torch.Block? taken One that starts at the address, and is in no bin.
local function take_at(block, address, bytes)
  while block and block.key + block.size <= address do
    block = block.after
  end
  if not block or block.state ~= "free" or block.key > address or address % 512 ~= 0
    or block.key + block.size - address < bytes then
    return nil
  end
  blocks.withdraw(block)
  block.state = "used"
  if block.key < address then
    local before = block
    block = blocks.split(before, address - before.key)
    blocks.put(before, "free")
  end
  return block
end

---Gives a function to call before each event, which gives the event's stream. A cache with the
---recorded kind of segments starts from the recorded ones, so that a setting gets no credit for
---a fresh start. With other settings or a limit, it is not told where the job's card was full.
---@param cache gpumem.torch.Cache
---@return fun(): integer
function Recording:guide(cache)
  local events, streams, pools, cues = self.events, self.streams, self.pools, self.cues
  local early = self.early
  local is_as_recorded, moment = self:has_settings_of(cache), 0
  local is_alike = cache.settings.is_expandable == self.is_expandable
  local homes, last = {}, nil
  return function()
    if moment == 0 and is_alike and not self.starts_afresh and cache.segments.reserved == 0 then
      homes = self:adopt_early_segments(cache)
    end
    local cue, block = cues[moment], events[moment + 1] or 0
    moment = moment + 1
    if cue then
      for pool in pairs(cue.emptied) do
        cache:empty(pool)
      end
      cache.segments.recorded = is_alike and cue.reserved or nil
    end
    local home = homes[block]
    if home then
      last = take_at(last and last.segment == home and last or home.first, early[block],
        self.bytes[block])
    end
    cache.place, cache.pool = home and last, pools[block] or 0
    cache.is_full = cue and cue.was_full and is_as_recorded and not cache.settings.limit
    return streams[block] or 0
  end
end

---Goes through the trace without a device.
---@param options gpumem.torch.Options Valid ones.
---@param capacity integer
---@param is_own_card? boolean Whether that stands for the job's card.
---@return boolean completed
---@return gpumem.torch.Segments segments
function Recording:simulate(options, capacity, is_own_card)
  local read = assert(settings.read(options))
  read.limit = read.limit or not is_own_card and capacity or nil
  local cache = Cache.new(read, capacity)
  local step, free, sizes, live = self:guide(cache), Cache.free, self.bytes, {}
  for _, block in ipairs(self.events) do
    local stream = step()
    if block > 0 then
      live[block] = cache:allocate(sizes[block], stream)
      if not live[block] then
        return false, cache.segments
      end
    else
      free(live[-block])
      live[-block] = false
    end
  end
  return true, cache.segments
end

return Recording
