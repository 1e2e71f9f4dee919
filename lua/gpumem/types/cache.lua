---@meta _
-- Cache files.

---@class gpumem.CacheFile: gpumem.Handle
local CacheFile = {}

---Takes the lock. Gives what others appended since this handle last looked, and then true if the
---file was cut or replaced and this is all of it.
---@return string? news, true|string|nil afresh_or_message, gpumem.Kind? kind
function CacheFile:lock() end

---@param data string
---@return true? ok, string? message, gpumem.Kind? kind
function CacheFile:write(data) end

---@return true
function CacheFile:unlock() end

---@return boolean valid, string? reason
function CacheFile:valid() end

---It also works with `#` and `pairs`.
---@class gpumem.Cache: gpumem.Handle
---@operator len: integer
local Cache = {}

---@param key string
---@return string? value, string? message, gpumem.Kind? kind
function Cache:get(key) end

---As pairs(cache), which LuaJIT lacks.
---@return fun(): string?, string?
function Cache:entries() end

---Gives true only if the entry is in the file. Otherwise `get` serves it from this handle's memory.
---@param key string
---@param value string
---@return true? ok, string? message, gpumem.Kind? kind
function Cache:put(key, value) end

---Drops superseded and damaged records, while other processes go on.
---@return true? ok, string? message, gpumem.Kind? kind
function Cache:compact() end

---False, with the reason, if the file cannot be written.
---@return boolean valid, string? reason
function Cache:valid() end
