---@meta _
-- The executor's built-in operations. They take storage of f32, f16 or bf16.

---@class gpumem.AttentionOptions
---@field scale? number Of the logits. Default: head_dim ^ -0.5.
---@field causal? boolean Whether a query sees only the keys up to its own position. The last
---query has the position of the last key.
---@field positions_first? boolean Whether three dimensions are [seq_len, heads, head_dim].

---@class gpumem.Executor
local Executor = {}

---New storage with x / (1 + exp(-x)) of each element.
---@param x gpumem.Storage
---@return gpumem.Storage? y, string? message, gpumem.Kind? kind
function Executor:silu(x) end

---New storage with softmax(scale * q k^T) v for each head. The inputs have one dtype, and are
---[seq_len, head_dim] or [heads, seq_len, head_dim], with a head_dim of at most 256. `k` and `v`
---are alike, and may have another length than `q` and fewer heads.
---@param q gpumem.Storage
---@param k gpumem.Storage
---@param v gpumem.Storage
---@param options? gpumem.AttentionOptions
---@return gpumem.Storage? output, string? message, gpumem.Kind? kind
function Executor:flash_attention(q, k, v, options) end
