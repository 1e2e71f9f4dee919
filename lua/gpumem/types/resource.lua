---@meta _
-- Resources and blocks.

---@alias gpumem.Memory "device"|"pinned"|"managed"

---@class gpumem.resource
local resource = {}

---One driver allocation a block.
---@param device gpumem.Device
---@param options? { memory: gpumem.Memory? }
---@return gpumem.Resource? resource, string? message, gpumem.Kind? kind
function resource.direct(device, options) end

---The driver's stream-ordered allocator.
---@param device gpumem.Device
---@return gpumem.Resource? resource, string? message, gpumem.Kind? kind
function resource.async(device) end

---gpumem's own stream-ordered pool.
---@param device gpumem.Device
---@param options? { limit: gpumem.Size?, page_size: gpumem.Size?, memory: gpumem.Memory? }
---@return gpumem.Resource? resource, string? message, gpumem.Kind? kind
function resource.pool(device, options) end

---@param inner gpumem.Resource
---@param limit gpumem.Size
---@return gpumem.Resource? resource, string? message, gpumem.Kind? kind
function resource.budget(inner, limit) end

---@param inner gpumem.Resource
---@param sink gpumem.Sink
---@return gpumem.Resource? resource, string? message, gpumem.Kind? kind
function resource.logging(inner, sink) end

---@param inner gpumem.Resource
---@param options? { redzone: gpumem.Size?, quarantine: gpumem.Size? }
---@return gpumem.Resource? resource, string? message, gpumem.Kind? kind
function resource.guard(inner, options) end

---@param inner gpumem.Resource
---@param options? { after: integer?, every: integer?, probability: number?, seed: integer? }
---@return gpumem.Resource? resource, string? message, gpumem.Kind? kind
function resource.faulty(inner, options) end

---@class gpumem.Allocator
---@field allocate fun(from: gpumem.Resource, size: integer, on: gpumem.Stream, tag: string): ...
---@field free fun(upstream: gpumem.Resource, piece: gpumem.Block, stream: gpumem.Stream): ...
---@field trim? fun(upstream: gpumem.Resource): ...

---A resource written in Lua, which hands out blocks of `upstream` or slices of them.
---@param upstream gpumem.Resource
---@param allocator gpumem.Allocator
---@return gpumem.Resource? resource, string? message, gpumem.Kind? kind
function resource.custom(upstream, allocator) end

---@class gpumem.Stats
---@field live_bytes integer
---@field live_blocks integer
---@field pending_bytes integer
---@field reserved_bytes integer
---@field peak_live_bytes integer
---@field peak_reserved_bytes integer
---@field allocations integer
---@field failures integer
---@field collected_blocks integer

---@alias gpumem.Access "read"|"write"|"read_write"
---@alias gpumem.LiveBlock { ptr: integer, bytes: integer, tag: string, generation: integer }

---@class gpumem.Resource: gpumem.Handle
local Resource = {}

---When memory is short, collects garbage and tries again if that released a block.
---@param bytes gpumem.Size
---@param stream? gpumem.Stream
---@param tag? string
---@return gpumem.Block? block, string? message, gpumem.Kind? kind
function Resource:allocate(bytes, stream, tag) end

---@param bytes gpumem.Size
---@param stream? gpumem.Stream
---@param tag? string
---@return gpumem.Block? block, string? message, gpumem.Kind? kind
function Resource:try_allocate(bytes, stream, tag) end

---@param block gpumem.Block
---@return true? ok, string? message, gpumem.Kind? kind
function Resource:deallocate(block) end

---@return integer
function Resource:bytes_outstanding() end

---@return integer
function Resource:device_ordinal() end

---@return true? ok, string? message, gpumem.Kind? kind
function Resource:reap_pending() end

---@return true? ok, string? message, gpumem.Kind? kind
function Resource:trim() end

---@return gpumem.Stats
function Resource:stats() end

---@return gpumem.LiveBlock[]? blocks, string? message, gpumem.Kind? kind
function Resource:live() end

---@param block gpumem.Block
---@param stream gpumem.Stream?
---@param access gpumem.Access
---@return true? ok, string? message, gpumem.Kind? kind
function Resource:prepare_block_use(block, stream, access) end

---@param block gpumem.Block
---@param stream gpumem.Stream?
---@param access gpumem.Access
---@return true? ok, string? message, gpumem.Kind? kind
function Resource:finish_block_use(block, stream, access) end

---@param block gpumem.Block
---@param stream? gpumem.Stream
---@return true? ok, string? message, gpumem.Kind? kind
function Resource:record_block_use(block, stream) end

---@return boolean
function Resource:supports_block_use_tracking() end

---@return integer count, string? last_reason
function Resource:dropped_records() end

---@class gpumem.Block: gpumem.Handle
---@field ptr integer
---@field bytes integer
---@field align integer
---@field tag string
---@field generation integer
---@field stream_id integer
---@field device_ordinal integer
---@field memory gpumem.Memory
---@field state "live"|"freed"
local Block = {}

---@return true? ok, string? message, gpumem.Kind? kind
function Block:free() end

---@param data string
---@param offset? gpumem.Size
---@return true? ok, string? message, gpumem.Kind? kind
function Block:write(data, offset) end

---@param length? gpumem.Size
---@param offset? gpumem.Size
---@return string? data, string? message, gpumem.Kind? kind
function Block:read(length, offset) end

---@param offset gpumem.Size
---@param bytes? gpumem.Size
---@return gpumem.Block? slice, string? message, gpumem.Kind? kind
function Block:slice(offset, bytes) end
