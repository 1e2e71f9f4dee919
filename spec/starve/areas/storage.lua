-- The executor on a simulator, with a kernel that is quick to load.
local gpumem = require "gpumem"

local PTX = [[
.version 7.0
.target sm_75
.address_size 64
.visible .entry copy(.param .u64 to, .param .u64 from) {
  .reg .u64 %to, %from;
  .reg .u32 %value;
  ld.param.u64 %to, [to];
  ld.param.u64 %from, [from];
  ld.global.u32 %value, [%from];
  st.global.u32 [%to], %value;
}
]]
local LARGE = string.pack("f", 3):rep(1 << 15)

return function(try, device)
  local one <close> = try(gpumem.executor, device)
  local async <close> = try(gpumem.resource.async, device)
  local two <close> = try(gpumem.executor, device, { resource = async })
  local module <close> = try(device.load_ptx, device, PTX)
  local copy <close> = try(module.kernel, module, "copy", { "out", "in" })
  local function copied(exec, from)
    local to = assert(exec:storage(1))
    assert(exec:launch(copy, {}, to, from))
    return to
  end
  local large <close> = try(one.upload, one, LARGE)
  try(function()
    assert(large:write(LARGE))
    assert(assert(copied(one, copied(two, large)):read())[1] == 3, "wrong contents")
  end)
  local plan <close>, output = try(two.capture, two, function() return copied(two, large) end)
  try(function()
    assert(large:fill(4))
    assert(plan:submit())
    assert(output:wait_ready())
    assert(assert(output:read_bytes()) == string.pack("f", 4), "wrong contents")
  end)
  try(device.pools, device)
end
