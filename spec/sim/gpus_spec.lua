-- A simulator with several cards. spec/device/gpus_spec.lua has what holds on real ones too.

local gpumem = require "gpumem"
local scenario = require "gpumem.scenario"
local support = require "spec.support"

local R, fails = gpumem.resource, support.fails

-- A stream and a written block on each of two cards.
local function two_cards(seed)
  local sim = assert(gpumem.simulator { gpus = 2, seed = seed, memory = "64MiB" })
  local cards = {}
  for ordinal = 0, 1 do
    local device = assert(sim:gpu(ordinal))
    local stream = device:stream()
    local block = assert(R.pool(device):allocate(4, stream, "on " .. ordinal))
    block:write(("%d"):format(ordinal):rep(4))
    cards[ordinal + 1] = { device = device, stream = stream, block = block }
  end
  return sim, cards[1], cards[2]
end

describe("a simulator with several GPUs", function()
  it("has cards with their own ordinal and memory", function()
    local sim, a, b = two_cards(0)
    assert.is_true(a.device == sim and b.device ~= sim and b.device:gpu(1) == b.device)
    assert.same({ 1, 1 }, { b.device:info().ordinal, b.block.device_ordinal })
    local large <close> = assert(R.direct(b.device):allocate("60MiB"))
    fails("OutOfMemory", R.direct(b.device):allocate(large.bytes))
    assert(R.direct(a.device):allocate(large.bytes)):free()
    assert.matches("no GPU 2", fails("InvalidArgument", sim:gpu(2)))
    fails("InvalidArgument", gpumem.device("cpu"):gpu(1))
    fails("InvalidArgument", gpumem.simulator { gpus = 0 })
    fails("InvalidArgument", gpumem.simulator { gpus = 33 })
    support.raises("ordinal", sim.gpu, sim, -1)
  end)

  it("lasts as long as any of its cards", function()
    local last = gpumem.simulator { gpus = 3 }:gpu(2)
    collectgarbage()
    assert.equal("healthy", last:gpu(0):health())
  end)

  it("finds a race across cards on every seed, in one list", function()
    local outcomes = {}
    for seed = 1, 12 do
      local sim, a, b = two_cards(seed)
      a.stream:write(a.block, "late")
      b.stream:copy(b.block, a.block)
      outcomes[b.block:read()] = true
      local found = b.device:findings()
      assert.same({ 1, "Race", found }, { #found, found[1].kind, sim:findings() })
      assert.matches("stream 1 of GPU 0 .* stream 2 of GPU 1", found[1].message)
    end
    assert.same({ late = true, ["0000"] = true }, outcomes)
  end)

  it("waits for one card alone in synchronize, closed streams included", function()
    for _, waited in ipairs { 0, 1 } do
      local sim, a, b = two_cards(3)
      local brief = a.device:stream()
      brief:write(a.block, "late")
      brief:close()
      sim:gpu(waited):synchronize()
      b.stream:copy(b.block, a.block)
      assert.equal(waited, #sim:findings())
    end
  end)

  it("keeps kernels and fills off another card", function()
    local sim, a, b = two_cards(0)
    assert.matches("on GPU 0 and the stream on GPU 1",
      fails("StreamMisuse", b.stream:fill(a.block, 0)))
    fails("StreamMisuse", R.pool(a.device):allocate(4, b.stream))
    local _, stranger = two_cards(0)
    fails("StreamMisuse", a.stream:copy(a.block, stranger.block))
    fails("StreamMisuse", a.stream:wait(stranger.stream:record()))
    assert.same({}, sim:findings())
  end)

  it("faults a kernel that is given the address of another card's memory", function()
    local _, a, b = two_cards(0)
    local store = b.device:load_ptx([[
.version 8.0
.target sm_75
.address_size 64
.visible .entry store(.param .u64 p) {
  .reg .b64 %a;
  ld.param.u64 %a, [p];
  st.global.u32 [%a], 1;
  ret;
}]]):kernel("store", { "u64" })
    assert(b.stream:launch(store, {}, a.block.ptr))
    assert.matches("another GPU's", fails("Poisoned", b.stream:synchronize()))
  end)

  it("poisons every card with one fault, and recovers them one by one", function()
    local sim = gpumem.simulator { gpus = 2, recoverable = true }
    gpumem.executor(sim:gpu(1)):fault()
    assert.equal("poisoned", sim:gpu(1):health())
    assert.matches("on GPU 1", select(2, sim:health()))
    assert(gpumem.executor(sim))
    assert.same({ "healthy", "poisoned" }, { sim:health(), (sim:gpu(1):health()) })
    assert(gpumem.executor(sim:gpu(1)))
    assert.equal("healthy", sim:gpu(1):health())
  end)

  it("never waits for an event that another card's recovery destroyed", function()
    local sim = gpumem.simulator { gpus = 2, recoverable = true }
    local far = sim:gpu(1)
    local block = assert(R.pool(sim):allocate(4))
    for _, stream in ipairs { far:stream(), far:stream() } do
      assert(stream:use({ write = { block } }, function() end))
    end
    gpumem.executor(far):fault()
    assert.equal("poisoned", far:health())
    assert(gpumem.executor(far))
    local calls = support.calls_during(sim, function()
      fails("Poisoned", block:read())
      block:free()
    end)
    assert.is_nil(calls.cuStreamWaitEvent)
  end)

  it("fails a run for a fault on any card, unless the scenario saw it on one", function()
    local function faults(looks)
      return scenario.run(function(run)
        local exec <close> = gpumem.executor(run.device:gpu(1))
        exec:fault()
        if looks then assert(run.device:gpu(1):health() == "poisoned") end
      end, { gpus = 2 }).passed
    end
    assert.same({ false, true }, { faults(false), faults(true) })
    fails("InvalidArgument", scenario.run("churn", { gpus = 2, device = "cpu" }))
  end)
end)
