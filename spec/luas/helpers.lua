-- What the specs of all four Luas share.

local assert = require "luassert"
local gpumem = require "gpumem"

local helpers = {}

function helpers.raises(text, ...)
  local returned, message = pcall(...)
  assert.is_false(returned)
  assert.matches(text, message, 1, true)
end

function helpers.set_up()
  local gpu = assert(gpumem.simulator())
  return gpu, assert(gpumem.resource.pool(gpu)), assert(gpumem.executor(gpu))
end

helpers.PASS_ON = {
  allocate = function(upstream, bytes, stream) return upstream:allocate(bytes, stream) end,
  free = function(_, block) return block:free() end,
}

function helpers.store_kernel(gpu, body, takes_struct)
  return assert(assert(gpu:load_ptx(([[
    .version 8.0
    .target sm_75
    .address_size 64
    .visible .entry store(.param VALUE, .param .u64 x) {
      .reg .u64 %value, %x;
      ld.param.u64 %value, [value];
      ld.param.u64 %x, [x];
      st.global.u64 [%x], %value;
      BODY
    }]]):gsub("%u+", {
    BODY = body or "ret;", VALUE = takes_struct and ".align 8 .b8 value[8]" or ".u64 value",
  }) .. "")):kernel("store", { takes_struct and "struct" or "i64", "out" }))
end

return helpers
