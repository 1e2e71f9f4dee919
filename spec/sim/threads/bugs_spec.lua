-- Bugs inside a kernel. Each is found on every seed, and its twin with FIXED has no finding.

local bugs = require "spec.sim.threads.bugs"
local helpers = require "spec.kernel.helpers"
local threads = require "spec.sim.threads.support"

local function twins(cases)
  for _, case in ipairs(cases) do
    local name, kind, words, body = table.unpack(case)
    it(name, function()
      local shape = { grid = case.grid or 1, block = case.block or 64 }
      threads.finds(kind, words, threads.compile(pending, body, false, case.prelude), shape)
      threads.is_clean(threads.compile(pending, body, true, case.prelude), shape)
    end)
  end
end

describe("a race is found", function()
  twins(bugs.races)
end)

describe("junk is found", function()
  twins(bugs.junk)
end)

describe("a mistake is found", function()
  twins(bugs.mistakes)
end)

describe("a race's finding", function()
  it("names both threads and lines, the block and the cure, once with a count", function()
    local ptx = threads.compile(pending,
      "if (t == 0) data[3] = 1;\nif (t >= 32) atomicAdd(data + 3, 1);")
    local findings = threads.findings(ptx, { block = 64 }, 1)
    assert.equal(1, #findings)
    local finding = findings[1]
    assert.same({ "test", "global", "data", 12 },
      { finding.kernel, finding.space, finding.tag, finding.offset })
    assert.is_true(finding.count >= 1)
    assert.matches("thread (0,0,0) of block (0,0,0) at kernel.cu:4 writes",
      finding.message, 1, true)
    assert.matches("thread %(%d%d,0,0%) of block %(0,0,0%) at kernel.cu:5 atomically updates",
      finding.message)
    assert.matches("put __syncthreads() between them", finding.message, 1, true)
  end)

  it("counts each racing access, and is the same for the same seed", function()
    local ptx = helpers.test_ptx({ "data" }, "st.global.u32 [%data], %b;")
    local findings = threads.findings(ptx, { grid = 50, block = 1 }, 3)
    assert.same({ 1, 49 }, { #findings, findings[1].count })
    assert.matches("(49 times in this launch)", findings[1].message, 1, true)
    assert.same(findings, threads.findings(ptx, { grid = 50, block = 1 }, 3))
  end)
end)
