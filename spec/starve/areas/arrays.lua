-- Storage as an array, .npy files and DLPack, on an executor that is given its stream.
local gpumem = require "gpumem"
local npy = require "gpumem.npy"
local module = arg[-1]:gsub("starve/starving_host$", "host/host_calls.so")
local host = assert(package.loadlib(module, "luaopen_host_calls"))()

-- On a simulator, loading the kernels would be most of the allocations.
local function new_cpu()
  return gpumem._internal.test_device "cpu"
end

return { device = new_cpu, run = function(try, device, folder)
  local stream <close> = try(device.stream, device)
  local exec <close> = try(gpumem.executor, device, { stream = stream })
  local x <close> = try(exec.upload, exec, { { 1, 2 }, { 3, 4 } })
  try(function()
    local y <close> = assert(exec:cast(assert(exec:permute(x, { 2, 1 })), "i16"))
    assert(exec:copy(assert(y:rows(1, 1)), assert(y:rows(2, 2))))
    assert(assert(y:to_table())[1][2] == 4 and assert(y:get(2, 1)) == 2, "wrong contents")
  end)
  assert(try(tostring, x):find "ready")

  try(npy.save, folder .. "/x.npy", x)
  local loaded <close> = try(npy.load, exec, folder .. "/x.npy")
  assert(try(loaded.get, loaded, 2, 1) == 3, "wrong contents")

  local pointer
  local _ <close> = setmetatable({}, { __close = function()
    if pointer then
      host.delete(pointer)
    end
  end })
  for _, change in ipairs { type, host.disguise } do
    pointer = try(x.dlpack, x)
    change(pointer)
    local back <close> = try(exec.from_dlpack, exec, pointer)
    pointer = nil
    assert(try(back.get, back, 1, 2) == 2, "wrong contents")
  end
end }
