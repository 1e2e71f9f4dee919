local helpers = require "spec.support.trace_helpers"
local pickle = require "spec.support.trace_pickle"

local block, event, frame = pickle.block, pickle.event, pickle.frame
local segment, snapshot = pickle.segment, pickle.snapshot

describe("a PyTorch snapshot", function()
  it("frees a block when the free completes, not when it is requested", function()
    assert.equal("+100 +20 -100", helpers.outline(snapshot({
      event("alloc", 0x100, 100),
      event("free_requested", 0x100, 100),
      event("alloc", 0x200, 20, { stream = 7 }),
      event("snapshot", 0, 0),
      event("free_completed", 0x100, 100),
    })))
  end)

  it("starts with the blocks from before the recording, by address, as requested", function()
    local bytes = snapshot({
      event("free_completed", 0x200, 22),
      event("alloc", 0x200, 44),
    }, {
      segment(0x100, 4096, {
        block(0x300, 512, { requested_size = 33, state = "active_awaiting_free" }),
        block(0x200, 256, { requested_size = 44 }),
        block(0x100, 256, { requested_size = 11, frames = { frame("a.py", 1, "f") } }),
        block(0x500, 3072, { state = "inactive" }),
      }, { stream = 9 }),
    })
    assert.equal("+11 +22 +33 -22 +44", helpers.outline(bytes))
    local events = helpers.events(bytes)
    assert.same({ "a.py:1 f", 9, "before recording" },
      { events[1].tag, events[1].stream, events[2].tag })
    assert.matches("Began with 3 blocks", helpers.notes(bytes))
  end)

  it("gives what PyTorch reserved, with plain and expandable segments", function()
    local opposites = { segment_alloc = "segment_free", segment_map = "segment_unmap" }
    for reserve, release in pairs(opposites) do
      local events = { event(reserve, 0, 300), event(release, 0, 500), event(reserve, 0, 50) }
      local result = helpers.replay(snapshot(events, { segment(0, 850, {}) }))
      assert.equal(1300, result.recorded_peak_reserved_bytes)
      assert.same({}, result.notes)
    end
  end)

  it("leaves the reserved bytes out if it has no segments", function()
    assert.is_nil(helpers.replay(snapshot { event("alloc", 1, 5) }).recorded_peak_reserved_bytes)
  end)

  it("of an old version, with histories and no addresses or events, gives its state", function()
    local history = { { addr = 0x1200, real_size = 100, frames = { frame("old.py", 2, "g") } } }
    local bytes = pickle.dumps {
      segment(0x1000, 2048, {
        { size = 512, state = "inactive" },
        { size = 512, state = "active_allocated", history = history },
        { size = 1024, state = "active_pending_free" },
      }),
    }
    assert.equal("+100 +1024", helpers.outline(bytes))
    assert.equal("old.py:2 g", helpers.events(bytes)[1].tag)
    assert.matches("no events", helpers.replay(bytes).incomplete.reason)
  end)

  it("notes unknown actions, empty requests and blocks from after the recording", function()
    local notes = helpers.notes(snapshot({
      { action = "from_the_future" },
      event("alloc", 0, 0),
      event("alloc", 0x100, 5),
      event("free_completed", 0x100, 5),
    }, { segment(0x100, 512, { block(0x100, 512) }) }))
    assert.matches("1 event with an unknown action", notes)
    assert.matches("1 request for 0 bytes", notes)
    assert.matches("1 block allocated after the last", notes)
  end)

  it("gives the GPU with the most events, or the one asked for", function()
    local bytes = pickle.dumps {
      device_traces = {
        { event("alloc", 1, 10) },
        {},
        { event("alloc", 1, 20), event("alloc", 2, 30) },
      },
      segments = { segment(9, 64, { block(9, 5) }), segment(7, 128, {}, { device = 2 }) },
    }
    assert.equal("+20 +30", helpers.outline(bytes))
    assert.equal("+5 +10", helpers.outline(bytes, { gpu = 0 }))
    local result = helpers.replay(bytes)
    assert.same({ 2, 128 }, { result.gpu, result.recorded_peak_reserved_bytes })
    assert.error_matches(function()
      helpers.load(bytes, { gpu = 1 })
    end, "InvalidArgument: .*no GPU 1 in this trace, only 0, 2")
  end)

  it("is corrupt, at an offset, where it contradicts itself or has a bad field", function()
    local allocate, free = event("alloc", 16, 8), event("free_completed", 16, 8)
    local faults = {
      ["0x10 is allocated while it is live"] = { allocate, allocate },
      ["0x10 is freed twice"] = { allocate, free, free },
      ["size is negative"] = { event("alloc", 16, -8) },
      ["size is not an integer"] = { event("alloc", 16, 0 / 0) },
      ["size is too large"] = { event("alloc", 16, pickle.raw("\x8A\x09" .. ("\1"):rep(9))) },
      ["addr is missing"] = { event("alloc", nil, 8) },
      ["an event has no action"] = { { size = 8 } },
      ["an event is not a dict"] = { 5 },
    }
    for phrase, events in pairs(faults) do
      helpers.refuses(snapshot(events), "Corrupt", "offset ", phrase)
    end
    helpers.refuses(pickle.dumps { segments = 5 }, "Corrupt", "segments is not a list")
    helpers.refuses(pickle.dumps { weights = 5 }, "Corrupt", "no PyTorch memory snapshot")
  end)
end)

describe("a snapshot's out-of-memory event", function()
  --- 600 bytes are live in a segment of 1000.
  local function replay(size, device_free)
    return helpers.replay(snapshot({
      event("alloc", 0x100, 600, { frames = { frame("a.py", 1, "hold") } }),
      event("oom", nil, size, { device_free = device_free, frames = { frame("a.py", 2, "ask") } }),
    }, { segment(0x100, 1000, { block(0x100, 600) }) }))
  end

  it("is replayed, and says what was asked and who held the memory", function()
    local result = replay(700, 50)
    assert.same({ 2, 1300, 600 },
      { result.allocations, result.peak_live_bytes, result.recorded_peak_live_bytes })
    assert.same({
      bytes = 700,
      stream = 0,
      tag = "a.py:2 ask",
      count = 1,
      replayed = true,
      live_bytes = 600,
      live_blocks = 1,
      holders = { { tag = "a.py:1 hold", bytes = 600, blocks = 1 } },
      reserved_bytes = 1000,
      device_free_bytes = 50,
      fragmentation = false,
    }, result.recorded_oom)
  end)

  it("blames fragmentation only if idle and free memory would have done", function()
    assert.is_true(replay(450, 50).recorded_oom.fragmentation)
    assert.is_false(replay(451, 50).recorded_oom.fragmentation)
  end)

  it("is not replayed if the job went on, or asked for less and failed again", function()
    local hold = event("alloc", 0x100, 600)
    local big, small = event("oom", nil, 9000), event("oom", nil, 50)
    local survivor = snapshot { hold, big, event("alloc", 0x400, 7) }
    assert.equal("+600 +7", helpers.outline(survivor))
    local oom = helpers.replay(survivor).recorded_oom
    assert.same({ 9000, true, false }, { oom.bytes, oom.survived, oom.replayed })
    assert.equal("+600 +50 -50 -600",
      helpers.outline(snapshot { hold, big, small, event("free_completed", 0x100, 600) }))
  end)

  it("gives no verdict if the device's free memory is unknown, or was enough", function()
    assert.is_nil(replay(450, nil).recorded_oom.fragmentation)
    assert.is_nil(replay(450, 5000).recorded_oom.fragmentation)
  end)
end)

describe("the tag of a snapshot's block", function()
  local function tag(...)
    return helpers.events(snapshot { event("alloc", 1, 1, { frames = { ... } }) })[1].tag
  end
  local native = frame("CUDACachingAllocator.cpp", 0, "c10::cuda::malloc(unsigned long)")
  local operator = frame("??", 0, "at::_ops::mul_Tensor::call(at::Tensor const&)")
  local node = frame("", 0, "torch::autograd::generated::MulBackward0::apply(std::vector<>&&)")
  local torch = frame("/env/lib/python3.12/site-packages/torch/nn/module.py", 3, "_call")
  local library = frame("/usr/lib/python3/dist-packages/einops/einops.py", 4, "einsum")
  local user = frame("/job/model.py", 532, "silu")

  it("is the innermost frame of the user's own code", function()
    local main = frame("/job/main.py", 1, "<module>")
    assert.equal("model.py:532 silu", tag(native, operator, torch, library, user, main))
  end)

  it("falls back on a library, the backward node, torch and the operator, in turn", function()
    assert.equal("einops.py:4 einsum", tag(native, operator, node, torch, library))
    assert.equal("MulBackward0", tag(native, operator, torch, node))
    assert.equal("module.py:3 _call", tag(native, operator, torch))
    assert.equal("aten::mul_Tensor", tag(native, operator))
    assert.equal("untagged", tag(native, 5))
  end)

  it("passes over the standard library, a checkout of torch and generated code", function()
    for _, path in ipairs {
      "/usr/lib/python3.11/copy.py",
      [[C:\Python312\Lib\copy.py]],
      [[C:\conda\envs\ml\lib\copy.py]],
      [[C:\job\.venv\lib\site-packages\torch\_tensor.py]],
      "/src/pytorch/torch/nn/functional.py",
      "/tmp/torchinductor_me/ab/cab.py",
      "<frozen runpy>",
    } do
      assert.equal("model.py:532 silu", tag(frame(path, 1, "f"), user))
    end
  end)

  it("takes notebooks, and folders named lib or torch, for the user's", function()
    assert.equal("net.py:1 f", tag(frame([[C:\job\lib\net.py]], 1, "f"), user))
    assert.equal("net.py:1 f", tag(frame("/job/torch/net.py", 1, "f"), user))
    assert.equal("<ipython-input-3>:1 f", tag(frame("<ipython-input-3>", 1, "f"), user))
  end)
end)
