-- Runs a trace through a resource. PyTorch's allocator also follows what else a snapshot recorded.

local caches = require "gpumem.allocators.torch.caches"
local internal = require("gpumem")._internal
local scope = require "gpumem.internal.scope"

---@param trace gpumem.Trace
---@param resource gpumem.Resource
---@param progress? fun(events_done: integer, events: integer)
---@param keeps_layout? boolean
---@return gpumem.ReplayResult? result
---@return userdata|string? layout_or_message
---@return gpumem.Kind? kind
return function(trace, resource, progress, keeps_layout)
  local cache = caches[internal.allocator_of(resource) or false]
  -- A guard holds frees back, so the allocator would not see the trace's events in their order.
  if not cache or tostring(resource):find("guard(", 1, true) then
    return internal.replay_trace(trace, resource, progress, keeps_layout)
  end
  cache.guide = require("gpumem.allocators.torch.recording").of(trace):guide(cache)
  local _ <close> = scope.on_exit(function()
    cache.guide, cache.pool, cache.place, cache.is_full = nil, 0, nil, nil
  end)
  return internal.replay_trace(trace, resource, progress, keeps_layout, true)
end
