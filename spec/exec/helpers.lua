-- What the specs of the executor share: kernels on u32 storage that need no NVRTC.

local assert = require "luassert"
local kernels = require "spec.kernel.helpers"

local helpers = { fails = kernels.fails, U32 = { dtype = "u32" } }

-- to[i] = from[i] + amount, or just the amount if `from` is null.
local PTX = kernels.ptx [[
.visible .entry shift(.param .u32 count, .param .u32 amount, .param .u64 from, .param .u64 to) {
  .reg .pred %past, %given;
  .reg .u32 %count, %amount, %block, %size, %thread, %index, %value;
  .reg .u64 %from, %to, %offset;
  ld.param.u32 %count, [count];
  ld.param.u32 %amount, [amount];
  ld.param.u64 %from, [from];
  ld.param.u64 %to, [to];
  mov.u32 %block, %ctaid.x;
  mov.u32 %size, %ntid.x;
  mov.u32 %thread, %tid.x;
  mad.lo.u32 %index, %block, %size, %thread;
  setp.ge.u32 %past, %index, %count;
  @%past ret;
  mul.wide.u32 %offset, %index, 4;
  setp.ne.u64 %given, %from, 0;
  add.u64 %from, %from, %offset;
  add.u64 %to, %to, %offset;
  mov.u32 %value, 0;
  @%given ld.global.u32 %value, [%from];
  add.u32 %value, %value, %amount;
  st.global.u32 [%to], %value;
  ret;
}
]]

function helpers.shift_kernel(device)
  return kernels.kernel(device, PTX, "shift", { "u32", "u32", "in", "out" })
end

-- Gives function(exec, from, to, amount), which records to = from + amount.
function helpers.shifter(device)
  local kernel = helpers.shift_kernel(device)
  return function(exec, from, to, amount)
    local count = to.byte_len // 4
    return exec:launch(kernel, { grid = count // 64 + 1, block = 64 }, count, amount, from, to)
  end
end

function helpers.words(exec, list)
  return assert(exec:upload(list, helpers.U32))
end

function helpers.blank(exec, count)
  return assert(exec:storage(count, "u32"))
end

return helpers
