-- A kernel numbers 1,000 elements, with a grid that is rounded up to 1,024 threads.
-- The bug: the kernel is told the count of threads, so the spare ones write past the end.

local gpumem = require "gpumem"

-- if (i < count) out[i] = i;   As PTX, so that it needs no compiler.
local IOTA = [[
.version 7.0
.target sm_52
.address_size 64
.visible .entry iota(.param .u32 count, .param .u64 out) {
  .reg .pred %past;
  .reg .u32 %count, %block, %size, %thread, %i;
  .reg .u64 %out;
  ld.param.u32 %count, [count];
  ld.param.u64 %out, [out];
  mov.u32 %block, %ctaid.x;
  mov.u32 %size, %ntid.x;
  mov.u32 %thread, %tid.x;
  mad.lo.u32 %i, %block, %size, %thread;
  setp.ge.u32 %past, %i, %count;
  @%past ret;
  mad.wide.u32 %out, %i, 4, %out;
  st.u32 [%out], %i;
  ret;
}
]]

---@param run gpumem.Run
return function(run)
  local memory <close> = run:watch(assert(gpumem.resource.pool(run.device)))
  local stream <close> = assert(run.device:stream())
  local module <close> = assert(run.device:load_ptx(IOTA))
  local iota <close> = assert(module:kernel("iota", { "u32", "out" }))

  local count, block = 1000, 256
  local grid = (count + block - 1) // block
  local indices <close> = assert(memory:allocate(count * 4, stream, "indices"))
  assert(stream:launch(iota, { grid = grid, block = block }, grid * block, indices))

  assert(string.unpack("I4", assert(indices:read(4, 999 * 4))) == 999)
end
