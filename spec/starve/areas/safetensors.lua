local gpumem = require "gpumem"
local safetensors = require "gpumem.safetensors"

return function(try, device, folder)
  local exec <close> = try(gpumem.executor, device)
  local path = folder .. "/model.safetensors"
  local weight <close> = try(exec.upload, exec, { 1, 2 }, { shape = { 1, 2 }, dtype = "f16" })
  local tensors = { weight = weight, made = function() return exec:upload { 3 } end }
  try(safetensors.save, path, tensors, { format = "a value that outgrows a small buffer" })
  local file <close> = try(safetensors.open, path)
  assert(try(file.metadata, file).format == "a value that outgrows a small buffer")
  assert(#try(file.names, file) == 2 and try(file.info, file, "weight").shape[2] == 2)
  local loaded <close> = try(file.load, file, exec, "made")
  assert(try(loaded.read, loaded)[1] == 3)
end
