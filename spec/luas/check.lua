-- What each real host runs: it allocates, launches a kernel, and gives the finding that follows.

local PTX = [[
.version 8.0
.target sm_75
.address_size 64
.visible .entry number(.param .u64 x) {
  .reg .u32 %thread;
  .reg .u64 %x, %offset;
  ld.param.u64 %x, [x];
  mov.u32 %thread, %tid.x;
  mul.wide.u32 %offset, %thread, 4;
  add.u64 %x, %x, %offset;
  st.global.u32 [%x], %thread;
  ret;
}]]

return function(gpu)
  local gpumem = require "gpumem"
  gpu = gpu or assert(gpumem.simulator())
  local one, two = assert(gpu:stream()), assert(gpu:stream())
  local block = assert(assert(gpumem.resource.pool(gpu)):allocate(8, one, "numbers"))
  local kernel = assert(assert(gpu:load_ptx(PTX)):kernel("number"))
  assert(one:launch(kernel, { grid = 1, block = 2 }, block))
  assert(one:synchronize())
  assert(block:read() == "\0\0\0\0\1\0\0\0" and #gpu:findings() == 0)
  assert(one:launch(kernel, { grid = 1, block = 2 }, block))
  assert(two:fill(block, 0))
  assert(gpu:synchronize())
  assert(block:free())
  return gpu:findings()[1].message
end
