---@meta _
-- Sinks and their records.

---@class gpumem.Record
---@field action "allocate"|"deallocate"|"reap_pending"
---@field device_ordinal integer
---@field stream_id? integer
---@field ptr? integer
---@field bytes? integer
---@field tag? string
---@field generation? integer
---@field thread_id integer
---@field order_counter integer
---@field timestamp_nanos integer
---@field result "Ok"|gpumem.Kind
---@field message? string
---@field collected? true

---@class gpumem.sink
local sink = {}

---@return gpumem.Sink? sink, string? message, gpumem.Kind? kind
function sink.memory() end

---@param count integer How many of the newest records to keep.
---@return gpumem.Sink? sink, string? message, gpumem.Kind? kind
function sink.ring(count) end

---@return gpumem.Sink? sink, string? message, gpumem.Kind? kind
function sink.null() end

---@param path string
---@return gpumem.Sink? sink, string? message, gpumem.Kind? kind
function sink.csv(path) end

---@param path string
---@return gpumem.Sink? sink, string? message, gpumem.Kind? kind
function sink.jsonl(path) end

---@param fn fun(record: gpumem.Record): boolean? Returns false, or raises, to refuse the record.
---@return gpumem.Sink? sink, string? message, gpumem.Kind? kind
function sink.callback(fn) end

---@class gpumem.Sink: gpumem.Handle
---@operator len: integer
local Sink = {}

---Of a memory or ring sink: its records, by order_counter.
---@return gpumem.Record[]? records, string? message, gpumem.Kind? kind
function Sink:snapshot() end

---@return true
function Sink:clear() end

---@return boolean
function Sink:is_empty() end

---Writes out what is buffered. Fails if a record was lost since the last flush.
---@return true? ok, string? message, gpumem.Kind? kind
function Sink:flush() end
