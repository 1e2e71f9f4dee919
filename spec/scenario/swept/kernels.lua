-- For ./run sweep: the driver calls that no built-in scenario makes.

local gpumem = require "gpumem"

local PTX = [[
.version 7.0
.target sm_75
.address_size 64
.global .u32 launches;
.visible .entry mark(.param .u64 out) {
  .reg .u64 %address;
  .reg .u32 %before;
  ld.param.u64 %address, [out];
  atom.global.add.u32 %before, [launches], 1;
  st.global.u32 [%address], %before;
  ret;
}
]]

return function(run)
  local memory <close> = run:watch(assert(gpumem.resource.pool(run.device)))
  local stream <close> = assert(run.device:stream())
  local block <close> = assert(memory:allocate(4, stream, "mark"))

  run:phase("load")
  local module <close> = assert(run.device:load_ptx(PTX))
  local kernel <close> = assert(module:kernel("mark", { "out" }))

  run:phase("launch and time")
  local start <close> = assert(stream:record { timing = true })
  for _, shared in ipairs { 0, 100 << 10 } do
    assert(stream:launch(kernel, { grid = 1, block = 1, shared = shared }, block))
  end
  local stop <close> = assert(stream:record { timing = true })
  local _, failure = stop:query()
  assert(not failure, failure)
  assert(stop:synchronize())
  assert(stop:elapsed_since(start))
  assert(assert(block:read()) == string.pack("<I4", 1), "wrong contents")

  run:phase("variable")
  local launches <close> = assert(module:variable("launches"))
  assert(assert(launches:read()) == string.pack("<I4", 2), "wrong count")
end
