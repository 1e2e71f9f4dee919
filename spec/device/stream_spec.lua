local gpumem = require "gpumem"
local support = require "spec.support"

local R, fails, raises = gpumem.resource, support.fails, support.raises

describe("a stream", function()
  local device, stream, a, b

  before_each(function()
    device = support.device()
    stream = assert(device:stream())
    local pool <close> = R.pool(device)
    a, b = assert(pool:allocate(8, stream, "a")), assert(pool:allocate(4, stream, "b"))
  end)

  after_each(function()
    assert(device:synchronize() and a:close() and b:close() and stream:close())
    assert.same({}, device:findings())
  end)

  it("has an id that is never used again", function()
    local next_id = device:stream().id
    collectgarbage()
    assert.is_true(0 < stream.id and stream.id < next_id and next_id < device:stream().id)
    assert.matches("^gpumem.stream: %d+ on %a+:0$", tostring(stream))
  end)

  it("runs its work in order", function()
    assert(stream:fill(a, ("."):byte()))
    assert(stream:write(b, "wxyz"))
    assert(stream:copy(a:slice(2, 6), b))
    assert(stream:write(a, "!"))
    assert.is_true(stream:synchronize())
    assert.is_true(stream:query())
    assert.equal("!.wxyz..", a:read())
  end)

  it("refuses work that does not fit or is not its device's", function()
    fails("OutOfBounds", stream:write(b, "12345"))
    fails("OutOfBounds", stream:copy(b, a))
    fails("InvalidArgument", stream:copy(a:slice(1, 4), a:slice(0, 4)))
    local foreign = gpumem.simulator():stream()
    fails("StreamMisuse", foreign:fill(a, 0))
    fails("StreamMisuse", stream:wait(foreign:record()))
    raises("the byte must be a whole number from 0 to 255", stream.fill, stream, a, 256)
    raises("the delay in ms must be", stream.delay, stream, -1)
    raises("gpumem.block expected", stream.copy, stream, a, "text")
  end)

  it("is ordered after another by an event", function()
    local other <close> = assert(device:stream())
    assert(stream:delay(2) and stream:write(b, "sent"))
    local event <close> = assert(stream:record())
    assert(other:wait(event) and other:copy(a, b))
    local done <close> = assert(other:record())
    assert.is_true(done:synchronize())
    assert.same({ true, true, "sent" }, { event:query(), done:query(), a:read(4) })
  end)

  it("measures a delay between timing events", function()
    local start <close> = assert(stream:record { timing = true })
    assert(stream:delay(5))
    local stop <close> = assert(stream:record { timing = true })
    assert(stop:synchronize())
    assert.is_true(stop:elapsed_since(start) >= 4.9)
    assert.matches("timing = true", fails("InvalidArgument", stop:elapsed_since(stream:record())))
    raises("unknown option 'timed'", stream.record, stream, { timed = true })
  end)

  it("raises once it is closed, while its blocks still work", function()
    assert(stream:write(b, "kept") and stream:close())
    raises("closed gpumem.stream", stream.synchronize, stream)
    assert.equal("kept", b:read())
  end)
end)
