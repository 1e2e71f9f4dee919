---@meta _
-- Devices, streams and events.

---@class gpumem.DeviceInfo
---@field backend "cuda"|"cpu"|"sim"
---@field name string
---@field ordinal integer
---@field total_bytes integer
---@field free_bytes integer
---@field error? string In gpumem.devices(): why the name and the sizes are missing.

---@alias gpumem.FindingKind
---| "Race"
---| "UseAfterFree"
---| "OutOfBounds"
---| "UninitializedRead"
---| "DriverMisuse"
---| "BarrierMisuse"
---| "AccessMisuse"
---| "Fault" Only from a program under exec.

---@class gpumem.Finding
---@field kind gpumem.FindingKind
---@field message string
---@field tag? string
---@field offset? integer From the block's start; negative before it.
---@field streams integer[]
---@field kernel? string For a bug inside one launch.
---@field count? integer How often it happened in that launch.
---@field space? "global"|"shared"|"local"

---@class gpumem.Device: gpumem.Handle
local Device = {}

---@return gpumem.DeviceInfo? info, string? message, gpumem.Kind? kind
function Device:info() end

---Synchronizes. A poisoned device also gives the first cause and the call that failed.
---@return "healthy"|"poisoned"|nil health, string? cause, string? call
function Device:health() end

---@param options? { priority: integer? } A lower number is more urgent. Default 0.
---@return gpumem.Stream? stream, string? message, gpumem.Kind? kind
function Device:stream(options) end

---A GPU of the same simulator or machine.
---@param ordinal integer From 0.
---@return gpumem.Device? device, string? message, gpumem.Kind? kind
function Device:gpu(ordinal) end

---@return true? ok, string? message, gpumem.Kind? kind
function Device:synchronize() end

---A block over device memory that the host program owns.
---@param ptr integer|lightuserdata
---@param bytes gpumem.Size
---@return gpumem.Block? block, string? message, gpumem.Kind? kind
function Device:wrap(ptr, bytes) end

---@return gpumem.Finding[]
function Device:findings() end

---@return true
function Device:clear_findings() end

---On a simulator: fails a driver call, or any, after `after` good ones.
---@param injection { call: string?, after: integer?, times: number?, error: string? }
---@return true? ok, string? message, gpumem.Kind? kind
function Device:inject(injection) end

---On a simulator: how often each driver call was made.
---@return table<string, integer>? counts, string? message, gpumem.Kind? kind
function Device:calls() end

---@class gpumem.Stream: gpumem.Handle
---@field id integer
---@field priority integer
---@field handle lightuserdata The CUstream.
local Stream = {}

---@return true? ok, string? message, gpumem.Kind? kind
function Stream:synchronize() end

---@return boolean? idle, string? message, gpumem.Kind? kind
function Stream:query() end

---@param options? { timing: boolean? }
---@return gpumem.Event? event, string? message, gpumem.Kind? kind
function Stream:record(options) end

---@param event gpumem.Event
---@return true? ok, string? message, gpumem.Kind? kind
function Stream:wait(event) end

---@param block gpumem.Block
---@param byte integer
---@return true? ok, string? message, gpumem.Kind? kind
function Stream:fill(block, byte) end

---@param block gpumem.Block
---@param data string
---@return true? ok, string? message, gpumem.Kind? kind
function Stream:write(block, data) end

---@param to gpumem.Block
---@param from gpumem.Block
---@return true? ok, string? message, gpumem.Kind? kind
function Stream:copy(to, from) end

---@class gpumem.Rows
---@field width gpumem.Size
---@field height integer
---@field to_pitch? gpumem.Size Default: the width.
---@field from_pitch? gpumem.Size Likewise.

---@param to gpumem.Block
---@param from gpumem.Block
---@param rows gpumem.Rows
---@return true? ok, string? message, gpumem.Kind? kind
function Stream:copy_2d(to, from, rows) end

---@param block gpumem.Block Of managed memory.
---@param to? gpumem.Device|"host" Default: the stream's device.
---@return true? ok, string? message, gpumem.Kind? kind
function Stream:prefetch(block, to) end

---@param milliseconds number
---@return true? ok, string? message, gpumem.Kind? kind
function Stream:delay(milliseconds) end

---Prepares the blocks, calls `fn`, and finishes them. Gives `fn`'s results, or true.
---@param blocks { read: gpumem.Block[]?, write: gpumem.Block[]? }
---@param fn fun(): ...
---@return any ...
function Stream:use(blocks, fn) end

---@class gpumem.Event: gpumem.Handle
local Event = {}

---@return boolean? done, string? message, gpumem.Kind? kind
function Event:query() end

---@return true? ok, string? message, gpumem.Kind? kind
function Event:synchronize() end

---@param start gpumem.Event
---@return number? milliseconds, string? message, gpumem.Kind? kind
function Event:elapsed_since(start) end

---@class gpumem.SimulatorOptions
---@field seed? integer
---@field gpus? integer
---@field memory? gpumem.Size Of each card.
---@field strict? boolean
---@field recoverable? boolean
