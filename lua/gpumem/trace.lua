--- Loads recorded allocations, and replays them through any resource.
local grouping = require "gpumem.trace.grouping"
local history = require "gpumem.report.history"
local internal = require("gpumem")._internal
local misuse = require "gpumem.internal.misuse"

---@class gpumem.TraceEvent
---@field action "allocate"|"deallocate"
---@field id integer the block, numbered from 1 in the order of allocation
---@field bytes integer
---@field stream integer the block's stream as recorded; 0 is the default stream
---@field tag string

--- The allocations and frees of one GPU, in order.
---@class gpumem.Trace
---@field events fun(self: gpumem.Trace): fun(): gpumem.TraceEvent?
---@field holders fun(self: gpumem.Trace, by?: gpumem.Grouping, events?: integer): gpumem.Holder[]
---@field close fun(self: gpumem.Trace)

---@class gpumem.TraceOptions
---@field gpu? integer which GPU of the file; by default the one with the most events

---@alias gpumem.Grouping "tag"|"stack"|"stream"|"role"

---@alias gpumem.Role
---| "weights"
---| "activations"
---| "gradients"
---| "optimizer state"
---| "KV cache"
---| "temporaries"
---| "unknown"

--- The live blocks of one group.
---@class gpumem.Holder
---@field tag string the blocks' tag, or the name of their stream or role
---@field stack? string[] by stack: its frames, the innermost first
---@field stream? integer by stream
---@field role? gpumem.Role by role
---@field bytes integer
---@field blocks integer

--- A request, and the memory in use when it was made.
---@class gpumem.RefusedRequest
---@field bytes integer
---@field stream integer
---@field tag string
---@field live_bytes integer
---@field live_blocks integer
---@field holders gpumem.Holder[] largest first
---@field idle_private_bytes? integer what private pools held beyond their live blocks
---@field fragmentation? boolean whether there was room in all; absent if that cannot be told

--- The event that ended a replay.
---@class gpumem.ReplayFailure: gpumem.RefusedRequest
---@field action "allocate"|"deallocate"
---@field event integer its position among the trace's events, from 1
---@field id? integer absent if it was the private pools' memory that failed
---@field kind gpumem.Kind
---@field message string

--- The last request that the recording allocator refused for want of memory.
---@class gpumem.RecordedOom: gpumem.RefusedRequest
---@field count integer how many it refused
---@field replayed boolean whether it is among the trace's events
---@field survived? true if the job allocated again afterwards
---@field reserved_bytes? integer what the recording allocator held
---@field device_free_bytes? integer what the device had left

--- What a snapshot shows when its history lacks the peak. Each size is a lower bound for the job.
---@class gpumem.Incomplete
---@field reason string
---@field live_bytes integer the most that is known to have been live
---@field holders gpumem.Holder[] of that, largest first
---@field reserved_bytes? integer the most that PyTorch is known to have reserved
---@field memory_bytes? integer with `--fit`, the smallest card for the part that is known

--- Memory that PyTorch set aside for CUDA graphs or a MemPool.
---@class gpumem.PrivatePool
---@field id? string such as "(0, 1)"; the pools whose ids the snapshot lacks count as one
---@field bytes integer the most that it reserved

---@class gpumem.ReplayResult
---@field completed boolean
---@field format "gpumem"|"pytorch"|"profiler"|"rmm"|"intervals"|"list"
---@field by? gpumem.Grouping how the holders are grouped, if not by tag
---@field gpu? integer
---@field allocations integer in the whole trace
---@field streams integer
---@field peak_live_bytes? integer of the whole trace
---@field peak_holders? gpumem.Holder[] largest first
---@field incomplete? gpumem.Incomplete in place of the peaks
---@field private_pools? gpumem.PrivatePool[]
---@field private_bytes? integer the most that they reserved together
---@field peak_reserved_bytes? integer the most that the resource reserved for the whole job
---@field capacity_bytes integer the least of the card, a pool's limit and the budgets
---@field failure? gpumem.ReplayFailure
---@field recorded_peak_reserved_bytes? integer the most that the recording allocator reserved
---@field recorded_peak_live_bytes? integer the peak without the requests that it refused
---@field recorded_oom? gpumem.RecordedOom
---@field notes string[] what was odd about the file
---@field smallest_memory_bytes? integer only from `gpumem replay --fit`
---@field resources? gpumem.ResourceRow[] only from `gpumem replay`, as are the next two
---@field modelled_peak_reserved_bytes? integer
---@field verdict? string
---@field comparison? gpumem.Comparison only from `gpumem replay --compare`
---@field report? string only from `gpumem replay --report`

local traces = {}

--- Reads a PyTorch snapshot or profile, a gpumem or RMM log, or an interval file, packed or not.
---@type fun(path: string, options?: gpumem.TraceOptions): gpumem.Trace?, string?, gpumem.Kind?
traces.load = internal.load_trace

--- Makes a trace from events like those that `events` gives. A free needs only its action and id.
---@type fun(events: gpumem.TraceEvent[]): gpumem.Trace?, string?, gpumem.Kind?
traces.new = internal.new_trace

--- Runs the trace through the resource and frees all that it allocated. A trace that does not fit
--- is a result, with `completed` false.
---@param trace gpumem.Trace
---@param resource gpumem.Resource
---@param options? { by?: gpumem.Grouping }
---@return gpumem.ReplayResult? result
---@return string? message
---@return gpumem.Kind? kind
function traces.replay(trace, resource, options, ...)
  misuse.no_more(3, ...)
  if options == nil then
    return history.replay(trace, resource)
  end
  misuse.raise(misuse.of_options(options, { by = "string" })
    or select(2, grouping.check(options.by or "tag", "option 'by'")))
  misuse.expect(trace, "trace", "the trace")
  -- A callback sink may close the caller's handle during the replay.
  local own <close> = internal.duplicate(trace)
  local result, message, kind = history.replay(own, resource)
  if not result then
    return nil, message, kind
  end
  return grouping.apply(result, own, options.by)
end

return traces
