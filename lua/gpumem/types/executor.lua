---@meta _
-- Executors, storage and plans.

---@alias gpumem.Shape integer|integer[] A count, or up to 8 extents.

---@alias gpumem.Data number[]|table[]|string Flat or nested lists of numbers, or their bytes.

---@alias gpumem.State "uninitialized"|"ready"|"recorded"|"captured"|"submitted"|"failed"

---@class gpumem.Pools
---@field sentinel "healthy"|"poisoned"|false False if there is none.
---@field contexts integer Waiting for the next executor.
---@field streams integer Likewise.

---@class gpumem.Device
local Device = {}

---What the device keeps for its executors.
---@return gpumem.Pools
function Device:pools() end

---@class gpumem.Executor: gpumem.Handle
---@field device gpumem.Device
---@field resource gpumem.Resource
---@field stream gpumem.Stream
local Executor = {}

---Ready storage with these contents.
---@param data gpumem.Data
---@param options? { dtype: gpumem.Dtype?, shape: gpumem.Shape?, tag: string? }
---@return gpumem.Storage? storage, string? message, gpumem.Kind? kind
function Executor:upload(data, options) end

---Uninitialized storage.
---@param shape gpumem.Shape
---@param dtype? gpumem.Dtype f32 by default.
---@param tag? string
---@return gpumem.Storage? storage, string? message, gpumem.Kind? kind
function Executor:storage(shape, dtype, tag) end

---Ready storage over a block. The memory is freed once both have let go of it.
---@param block gpumem.Block
---@param options? { dtype: gpumem.Dtype?, shape: gpumem.Shape? }
---@return gpumem.Storage? storage, string? message, gpumem.Kind? kind
function Executor:adopt(block, options) end

---Ready storage over a DLManagedTensorVersioned, which it owns unless the call fails.
---@param pointer lightuserdata|integer
---@param stream? lightuserdata|integer The producer's CUstream. Without one, it waits for the GPU.
---@return gpumem.Storage? storage, string? message, gpumem.Kind? kind
function Executor:from_dlpack(pointer, stream) end

---Records a copy. The two have one dtype and, but for leading extents of 1, one shape.
---@param to gpumem.Storage
---@param from gpumem.Storage
---@return true? ok, string? message, gpumem.Kind? kind
function Executor:copy(to, from) end

---New storage with each element converted.
---@param x gpumem.Storage
---@param dtype gpumem.Dtype
---@return gpumem.Storage? y, string? message, gpumem.Kind? kind
function Executor:cast(x, dtype) end

---New storage whose dimension i is dimension order[i] of x.
---@param x gpumem.Storage
---@param order integer[]
---@return gpumem.Storage? y, string? message, gpumem.Kind? kind
function Executor:permute(x, order) end

---Records the kernel, ordered by its signature.
---@param kernel gpumem.Kernel
---@param shape gpumem.LaunchShape
---@param ... number|gpumem.Storage|string|nil One for each entry of the kernel's signature.
---@return true? ok, string? message, gpumem.Kind? kind
function Executor:launch(kernel, shape, ...) end

---Submits what is recorded.
---@return gpumem.Event? event, string? message, gpumem.Kind? kind
function Executor:flush() end

---Submits what is recorded, and waits.
---@return true? ok, string? message, gpumem.Kind? kind
function Executor:synchronize() end

---A plan of the work that `fn` issues, then the function's results.
---@param fn fun(): ...
---@return gpumem.Plan? plan, any ...
function Executor:capture(fn) end

---Submits a kernel that really faults, and so poisons the device.
---@param kind? "illegal_address"|"misaligned"|"trap" The first by default.
---@return true? ok, string? message, gpumem.Kind? kind
function Executor:fault(kind) end

---@class gpumem.Plan: gpumem.Handle
local Plan = {}

---@return gpumem.Event? event, string? message, gpumem.Kind? kind
function Plan:submit() end

---@class gpumem.Storage: gpumem.Handle
---@field dtype gpumem.Dtype
---@field shape integer[]
---@field byte_len integer
---@operator len: integer
local Storage = {}

---Asks the device, and does not wait.
---@return gpumem.State
function Storage:state() end

---Succeeds if it is ready, and does not wait.
---@return true? ok, string? message, gpumem.Kind? kind
function Storage:ensure_ready() end

---Waits for submitted storage.
---@return true? ok, string? message, gpumem.Kind? kind
function Storage:wait_ready() end

---Whether it is recorded.
---@return boolean
function Storage:needs_flush() end

---Whether the two are views of one storage.
---@param other gpumem.Storage
---@return boolean
function Storage:same_as(other) end

---How many handles, recorded operations and plans keep it alive.
---@return integer
function Storage:owner_count() end

---@param device gpumem.Device
---@return boolean
function Storage:belongs_to(device) end

---Flushes if need be, and waits for the producer.
---@param count? integer All by default.
---@return number[]? values, string? message, gpumem.Kind? kind
function Storage:read(count) end

---@param length? gpumem.Size All by default.
---@return string? bytes, string? message, gpumem.Kind? kind
function Storage:read_bytes(length) end

---Reads nested lists, or a number if there are no dimensions.
---@return any lists, string? message, gpumem.Kind? kind
function Storage:to_table() end

---Reads one element.
---@param ... integer One index for each dimension, from 1.
---@return number? value, string? message, gpumem.Kind? kind
function Storage:get(...) end

---A view along the first dimension.
---@param first integer From 1.
---@param last integer
---@return gpumem.Storage? view, string? message, gpumem.Kind? kind
function Storage:rows(first, last) end

---Queued behind the work that uses the old contents.
---@param data gpumem.Data The exact length.
---@return true? ok, string? message, gpumem.Kind? kind
function Storage:write(data) end

---@param value number
---@return true? ok, string? message, gpumem.Kind? kind
function Storage:fill(value) end

---Gives ready storage new contents or, without data, leaves it uninitialized. It never waits.
---@param data? gpumem.Data
---@return true? ok, string? message, gpumem.Kind? kind
function Storage:reuse(data) end

---The same storage and state. `offset` is in bytes.
---@param options? { dtype: gpumem.Dtype?, shape: gpumem.Shape?, offset: gpumem.Size? }
---@return gpumem.Storage? view, string? message, gpumem.Kind? kind
function Storage:view(options) end

---A block over the same bytes. The memory is freed once both have let go of it.
---@return gpumem.Block? block, string? message, gpumem.Kind? kind
function Storage:block() end

---A DLManagedTensorVersioned over the same bytes, whose deleter the consumer must call.
---@param stream? lightuserdata|integer The consumer's CUstream. Without one, it waits.
---@return lightuserdata? pointer, string? message, gpumem.Kind? kind
function Storage:dlpack(stream) end
