---@meta gpumem
-- Types of the C module, for editors and lua-language-server. docs/api.md has the meanings in full.
-- A call that fails gives nil, a message and a kind.

---@alias gpumem.Size integer|string Bytes, or a string such as "64MiB" or "1.5 GB".

---@alias gpumem.Kind
---| "OutOfMemory"
---| "OutOfBudget"
---| "Driver"
---| "StreamMisuse"
---| "UseAfterFree"
---| "OutOfBounds"
---| "InvalidArgument"
---| "NotReady"
---| "FailedPrecondition"
---| "Poisoned"
---| "Compile"
---| "Unsupported"
---| "Io"
---| "Corrupt"
---| "Timeout"
---| "Crashed"
---| "Script"

---@class gpumem.Handle: userdata
local Handle = {}

---Drops this handle alone. Closing twice is harmless.
---@return true? ok, string? message, gpumem.Kind? kind
function Handle:close() end

---@class gpumem.Thread: gpumem.Handle
local Thread = {}

---Waits, and gives true and the function's results, or nil, the message and "Script".
---@return true? ok, any ...
function Thread:join() end

---@class gpumem.Worker: gpumem.Handle
local Worker = {}

---Runs `fn`, which may have no upvalue but _ENV, in the worker's process. Gives true and its
---results, or nil, the message and "Script", "Crashed" or "Timeout".
---@param fn function
---@param ... any Plain values.
---@return true? ok, any ...
function Worker:call(fn, ...) end

---@class gpumem
---@field version string
---@field resource gpumem.resource
---@field sink gpumem.sink
---@field _internal table For gpumem's own Lua modules; it may change in any release.
local gpumem = {}

---@param name? string "cuda", "cuda:N", "cpu" or "sim". Default: GPUMEM_DEVICE, a GPU, or cpu.
---@return gpumem.Device? device, string? message, gpumem.Kind? kind
function gpumem.device(name) end

---@return gpumem.DeviceInfo[]? devices, string? message, gpumem.Kind? kind
function gpumem.devices() end

---A new, private simulated GPU.
---@param options? gpumem.SimulatorOptions
---@return gpumem.Device? device, string? message, gpumem.Kind? kind
function gpumem.simulator(options) end

---Records work on storage and runs it in order. On a poisoned device it first tries to recover.
---@param device gpumem.Device
---@param options? { resource: gpumem.Resource?, stream: gpumem.Stream? } Its own by default.
---@return gpumem.Executor? executor, string? message, gpumem.Kind? kind
function gpumem.executor(device, options) end

---An append-only file that processes share. A bad path is no failure: see `valid`.
---@param path string
---@param options? { lock_timeout: number? }
---@return gpumem.CacheFile
function gpumem.cache_file(path, options) end

---A key-value cache in such a file. Over a file that cannot be written, it works in memory.
---@param path string
---@param options? { lock_timeout: number? }
---@return gpumem.Cache
function gpumem.cache(path, options) end

---Runs `fn`, which may have no upvalue but _ENV, on an OS thread with its own Lua state.
---@param fn function
---@param ... any Plain values, devices, streams, resources, sinks, modules and kernels.
---@return gpumem.Thread? thread, string? message, gpumem.Kind? kind
function gpumem.thread(fn, ...) end

---A separate process that is replaced after a crash, a timeout or a poisoned device.
---@param options? { timeout: number?, interpreter: string? }
---@return gpumem.Worker? worker, string? message, gpumem.Kind? kind
function gpumem.worker(options) end

return gpumem
