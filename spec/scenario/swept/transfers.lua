-- For ./run sweep: pinned and managed memory, copies of rows, and a second GPU.

local gpumem = require "gpumem"

local R = gpumem.resource

local function round_trip(run, kind, make)
  run:phase(kind)
  local far <close> = assert(run.device:gpu(1))
  local host <close> = assert(make(run.device, { memory = kind }))
  local near_pool <close> = assert(R.pool(run.device))
  local far_pool <close> = assert(R.pool(far))
  local stream <close> = assert(run.device:stream { priority = -1 })
  local far_stream <close> = assert(far:stream())
  assert(host:allocate(6, stream)):close()
  local source <close> = assert(host:allocate(6, stream))
  local near <close> = assert(near_pool:allocate(8, stream))
  local distant <close> = assert(far_pool:allocate(4, far_stream))
  -- A failed call must not leave work queued that the frees above do not wait for.
  local _ <close> = setmetatable({}, { __close = function()
    for _, each in ipairs { stream, far_stream } do
      local _ = each:synchronize() or each:synchronize()
    end
  end })

  assert(source:write("ab.cd."))
  if kind == "managed" then assert(stream:prefetch(source, run.device)) end
  assert(stream:copy_2d(near, source, { width = 2, height = 2, to_pitch = 4, from_pitch = 3 }))
  assert(far_stream:wait(assert(stream:record())))
  assert(far_stream:copy_2d(distant, near, { width = 2, height = 2, from_pitch = 4 }))
  assert(stream:wait(assert(far_stream:record())))
  assert(stream:copy(near, distant))
  assert(stream:copy(source, assert(near:slice(0, 4))))
  assert(stream:synchronize())
  assert(assert(source:read(4)) == "abcd", "wrong contents")
end

return function(run)
  round_trip(run, "pinned", R.pool)
  round_trip(run, "managed", R.direct)
end
