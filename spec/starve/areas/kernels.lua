local gpumem = require "gpumem"

local sources = {}
for _, name in ipairs { "arithmetic", "calls", "matrices", "threads" } do
  local file <close> = assert(io.open(("spec/fixtures/ptx/%s.ptx"):format(name)))
  sources[name] = file:read("a")
end

return function(try)
  local device <close> = try(gpumem.simulator, { memory = "64MiB" })
  local memory <close> = try(gpumem.resource.direct, device)
  local stream <close> = try(device.stream, device)
  local out <close> = try(memory.allocate, memory, 4096, stream)
  local function launch(name, signature, threads, ...)
    local module <close> = try(device.load_ptx, device, sources[name])
    local kernel <close> = try(module.kernel, module, name, signature)
    try(stream.fill, stream, out, 0)
    try(stream.launch, stream, kernel, { block = threads, shared = 16 }, out, ...)
    try(stream.synchronize, stream)
  end
  launch("arithmetic", { "out", "i32" }, 1, 3)
  launch("calls", { "out", "struct" }, 1, ("\0"):rep(16))
  launch("matrices", { "out" }, 32)
  assert(string.unpack("i4", try(out.read, out, 4, 252)) == 16)
  launch("threads", { "inout" }, 32)
  assert(string.unpack("f", try(out.read, out, 4, 68)) == 32)
end
