local gpumem = require "gpumem"

local sources = {}
for _, name in ipairs { "arithmetic", "calls", "matrices", "threads" } do
  local file <close> = assert(io.open(("spec/fixtures/ptx/%s.ptx"):format(name)))
  sources[name] = file:read("a")
end

-- It has a race, junk and a skipped barrier, and passes a flag, so that each check allocates.
sources.racing = [[
.version 8.0
.target sm_80
.address_size 64
.visible .entry racing(.param .u64 out) {
  .reg .pred %p; .reg .b32 %t, %r, %old; .reg .b64 %out;
  .shared .align 4 .b8 tile[8];
  ld.param.u64 %out, [out];
  mov.u32 %t, %tid.x;
  st.global.u32 [%out], %t;
  membar.gl;
  atom.acq_rel.global.add.u32 %old, [%out + 4], 1;
  cp.async.ca.shared.global [tile + 4], [%out + 8], 4;
  cp.async.wait_all;
  ld.shared.u32 %r, [tile];
  setp.lt.u32 %p, %t, 32;
  @%p bar.sync 0;
  st.global.u32 [%out + 64], %r;
}]]

sources.named = [[
.version 8.0
.target sm_80
.address_size 64
.const .align 4 .u32 _ZN2ns3tapE;
.visible .entry _ZN2ns4peekEPi(.param .u64 out) {
  .reg .b32 %r; .reg .b64 %out;
  ld.param.u64 %out, [out];
  ld.const.u32 %r, [_ZN2ns3tapE];
  st.global.u32 [%out], %r;
}]]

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
  local named <close> = try(device.load_ptx, device, sources.named)
  local tap <close> = try(named.variable, named, "ns::tap")
  local peek <close> = try(named.kernel, named, "ns::peek")
  try(stream.write, stream, tap, "taps")
  try(stream.launch, stream, peek, {}, out)
  assert(try(out.read, out, 4) == "taps")
  launch("racing", { "inout" }, 64)
  local findings = try(device.findings, device)
  assert(#findings >= 3 or findings.omitted, "a finding was lost without a word")
end
