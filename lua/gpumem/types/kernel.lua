---@meta _
-- Modules, kernels and launches.

---@alias gpumem.Dtype "i8"|"i16"|"i32"|"i64"|"u8"|"u16"|"u32"|"u64"|"f16"|"bf16"|"f32"|"f64"

---A number's dtype, what the kernel does with a buffer, or a struct passed by value.
---@alias gpumem.Parameter gpumem.Dtype|"in"|"out"|"inout"|"struct"

---@alias gpumem.Extents integer|integer[]|{ x: integer?, y: integer?, z: integer? }

---@class gpumem.LaunchShape
---@field grid? gpumem.Extents In blocks; 1 by default.
---@field block? gpumem.Extents In threads; 1 by default.
---@field shared? gpumem.Size Dynamic shared memory for each block.

---@class gpumem.CompileOptions
---@field defines? table<string|integer, string|number|boolean>
---@field include_dirs? string[] Searched before the toolkit's headers.
---@field options? string[] NVRTC's own.
---@field kernels? string[] C++ names, such as "scale<float>", whose templates are instantiated.
---@field cache? string|false Where results are kept. Default: under XDG_CACHE_HOME.

---@class gpumem.Device
local Device = {}

---A module from PTX text. It needs no NVRTC.
---@param ptx string
---@return gpumem.Module? module, string? message, gpumem.Kind? kind
function Device:load_ptx(ptx) end

---A module from CUDA C, through NVRTC. A `Compile` failure carries the whole log.
---@param source string
---@param options? gpumem.CompileOptions
---@return gpumem.Module? module, string? message, gpumem.Kind? kind
function Device:compile(source, options) end

---@class gpumem.Module: gpumem.Handle
---@field ptx string The text that line numbers in faults and findings refer to.
---@field log string The compiler's warnings.
local Module = {}

---@param name string As C++ or the PTX spells it.
---@param signature? gpumem.Parameter[] One entry a parameter. By default it is inferred.
---@return gpumem.Kernel? kernel, string? message, gpumem.Kind? kind
function Module:kernel(name, signature) end

---A block over a `__device__` or `__constant__` variable. It keeps the module loaded.
---@param name string
---@return gpumem.Block? block, string? message, gpumem.Kind? kind
function Module:variable(name) end

---@class gpumem.Kernel: gpumem.Handle
---@field name string As the PTX spells it.

---@class gpumem.Stream
local Stream = {}

---Queues the kernel, with no ordering added.
---@param kernel gpumem.Kernel
---@param shape gpumem.LaunchShape
---@param ... number|gpumem.Block|string|nil One for each entry of the kernel's signature.
---@return true? ok, string? message, gpumem.Kind? kind
function Stream:launch(kernel, shape, ...) end
