-- The cache behind each of PyTorch's allocators, by its function `allocate`, for a replay to steer.

---@type table<function, gpumem.torch.Cache>
return setmetatable({}, { __mode = "k" })
