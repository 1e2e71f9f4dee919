-- The software devices under a shell's limits, each in a process of its own.

local support = require "spec.support"

local function passes_under(limit, source)
  if os.getenv "GPUMEM_SPEC_SANITIZED" then
    support.skip(pending, "sanitizer", "a sanitizer needs terabytes of address space")
  end
  local run = support.lua('local gpumem = require "gpumem" local R = gpumem.resource ' .. source,
    ("ulimit %s;"):format(limit))
  assert.same({ 0, "" }, { run.status, run.stderr })
end

for _, limit in ipairs { "-v 1048576", "-d 1048576" } do
  describe("under ulimit " .. limit, function()
    it("cpu is no larger than the limit, and serves an executor and several pools", function()
      passes_under(limit, [[
        local cpu, blocks = gpumem.device "cpu", {}
        assert(cpu:info().total_bytes <= 1 << 30)
        assert(assert(gpumem.executor(cpu)):upload { 1, 2 })
        for i = 1, 8 do
          blocks[i] = assert(R.pool(cpu):allocate(1))
          assert(blocks[i]:write "x" and blocks[i]:read() == "x")
        end]])
    end)

    it("cpu refuses the block that the host has no room for, and goes on working", function()
      passes_under(limit, [[
        local cpu = gpumem.device "cpu"
        for _, make in ipairs { R.pool, R.direct, R.async } do
          local memory <close>, blocks = make(cpu), {}
          repeat
            local block, message, kind = memory:allocate "64MiB"
            assert(block and block:write "x" or kind == "OutOfMemory", message)
            blocks[#blocks + 1] = block
          until not block
          assert(#blocks >= 8 and cpu:synchronize())
          for _, block in ipairs(blocks) do
            assert(block:read(1) == "x" and block:free())
          end
        end]])
    end)

    it("300 simulators of 80 GiB are in use at once", function()
      passes_under(limit, [[
        local blocks = {}
        for i = 1, 300 do
          blocks[i] = assert(R.pool(gpumem.simulator()):allocate(1))
          assert(blocks[i]:write "x")
          assert(blocks[i]:read() == "x")
        end]])
    end)
  end)
end
