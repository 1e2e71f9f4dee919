-- A host's frame loop. Each frame uploads the rows of an image that changed, runs the host's own
-- kernel, and shows whichever earlier frame has finished. Nothing in the loop waits for the device.

local gpumem = require "gpumem"

local WIDTH, HEIGHT, BAND, FRAMES, IN_FLIGHT = 64, 32, 4, 8, 3

local SOURCE = [[
extern "C" __global__ void invert(int count, const unsigned char *image, unsigned char *shown) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) shown[i] = 255 - image[i];
}
]]

local device = assert(gpumem.device())
local module <close>, message, kind = device:compile(SOURCE)
if kind == "Unsupported" then
  print(message)
  os.exit(true)
end
local invert <close> = assert(assert(module, message):kernel("invert", { "i32", "in", "out" }))

local exec <close> = assert(gpumem.executor(device))
local image <close> = assert(exec:storage({ HEIGHT, WIDTH }, "u8", "image"))
assert(image:fill(0))

---@type gpumem.Storage[], { frame: integer, pixels: gpumem.Storage }[]
local spare, in_flight = {}, {}
for i = 1, IN_FLIGHT do
  spare[i] = assert(exec:storage({ HEIGHT, WIDTH }, "u8", "shown"))
end

---@param frame integer
local function start(frame)
  local offset = (frame - 1) * BAND % HEIGHT * WIDTH
  local band <close> = assert(image:view { shape = { BAND, WIDTH }, offset = offset })
  -- This queues behind the frames that still read the old rows.
  assert(band:write(("\255"):rep(BAND * WIDTH)))
  local pixels, count = table.remove(spare), WIDTH * HEIGHT
  assert(exec:launch(invert, { grid = (count + 255) // 256, block = 256 }, count, image, pixels))
  assert(exec:flush())
  in_flight[#in_flight + 1] = { frame = frame, pixels = pixels }
end

local function show_oldest()
  local oldest = table.remove(in_flight, 1)
  local _, dark = assert(oldest.pixels:read_bytes()):gsub("\0", "")
  assert(dark == oldest.frame * BAND * WIDTH)
  print(("frame %d: %d of %d rows are dark"):format(oldest.frame, dark // WIDTH, HEIGHT))
  spare[#spare + 1] = oldest.pixels
end

local started = 0
while started < FRAMES or #in_flight > 0 do
  if started < FRAMES and #spare > 0 then
    started = started + 1
    start(started)
  end
  -- Failed storage is shown too, so that its read reports the cause.
  if in_flight[1].pixels:state() ~= "submitted" then
    show_oldest()
  end
  -- The host's other work for the frame goes here.
end
