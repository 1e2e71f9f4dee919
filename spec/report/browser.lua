-- Drives headless Chromium through the DevTools protocol, over a pair of pipes.

local json = require("gpumem")._internal.json
local support = require "spec.support"

local Browser = {}
Browser.__index = Browser

-- Chromium's sandbox does not start as root or in most containers. It opens only our own files.
local FLAGS = "--headless --no-sandbox --disable-gpu --disable-dev-shm-usage --hide-scrollbars "
  .. "--disable-background-networking --disable-component-update --no-first-run "
  .. "--host-resolver-rules='MAP * ~NOTFOUND' --remote-debugging-pipe"

function Browser.start()
  local requests = support.temp_path("requests")
  assert(os.execute(support.command("mkfifo", requests)))
  local self = setmetatable({ sent = 0, problems = {}, log = support.temp_path("log") }, Browser)
  self.from = assert(io.popen(("exec timeout 300 chromium %s --user-data-dir=%s 3<%s 4>&1 >%s 2>&1")
    :format(FLAGS, support.quote(support.temp_path("profile")), support.quote(requests),
      support.quote(self.log))))
  self.to = assert(io.open(requests, "wb"))
  local target = self:call("Target.createTarget", { url = "about:blank" }).targetId
  self.session = self:call("Target.attachToTarget", { targetId = target, flatten = true }).sessionId
  for _, domain in ipairs { "Page", "Runtime", "Log", "Network" } do
    self:call(domain .. ".enable")
  end
  return self
end

-- Chromium ends when its requests do.
function Browser:close()
  self.to:close()
  self.from:read("a")
  self.from:close()
end

-- Notes errors, dialogs, and any request but for the page itself.
function Browser:receive()
  local bytes = {}
  repeat
    local byte = self.from:read(1) or error("Chromium ended: " .. support.read_file(self.log))
    bytes[#bytes + 1] = byte
  until byte == "\0"
  local text = table.concat(bytes, "", 1, #bytes - 1)
  local message = assert(json.decode(text))
  local method = message.method
  if method == "Runtime.exceptionThrown" or method == "Page.javascriptDialogOpening"
    or method == "Log.entryAdded" and message.params.entry.level == "error"
    or method == "Network.requestWillBeSent" and message.params.type ~= "Document" then
    table.insert(self.problems, text)
  end
  self.loaded = self.loaded or method == "Page.loadEventFired"
  return message
end

function Browser:call(method, params)
  self.sent = self.sent + 1
  local request = { id = self.sent, method = method, params = params, sessionId = self.session }
  assert(self.to:write(json.encode(request), "\0"))
  assert(self.to:flush())
  local reply
  repeat
    reply = self:receive()
  until reply.id == self.sent
  return reply.result or error(method .. ": " .. reply.error.message)
end

function Browser:evaluate(expression)
  local reply = self:call("Runtime.evaluate",
    { expression = expression, returnByValue = true, awaitPromise = true })
  assert(not reply.exceptionDetails, reply.result.description)
  return reply.result.value
end

function Browser:next_frame()
  self:evaluate "new Promise(requestAnimationFrame).then(() => new Promise(setTimeout))"
end

function Browser:open(path, options)
  options = options or {}
  self:call("Emulation.setDeviceMetricsOverride", {
    width = options.width or 1200, height = options.height or 1400,
    deviceScaleFactor = options.scale or 1, mobile = false,
  })
  self:call("Emulation.setEmulatedMedia",
    { features = { { name = "prefers-color-scheme", value = options.scheme or "light" } } })
  self.loaded = false
  self:call("Page.navigate", { url = "file://" .. path })
  while not self.loaded do
    self:receive()
  end
  self:next_frame()
end

-- The text that a person sees in the element; nil if it is hidden.
function Browser:text(selector)
  return self:evaluate(("(node => node.checkVisibility() ? node.innerText : null)"
    .. "(document.querySelector(%s))"):format(json.encode(selector)))
end

-- The point at these shares of an element's width and height.
function Browser:point(selector, across, down)
  local box = self:evaluate(("document.querySelector(%s).getBoundingClientRect().toJSON()")
    :format(json.encode(selector)))
  return { x = box.x + box.width * (across or 0.5), y = box.y + box.height * (down or 0.5) }
end

-- `fields` are those of Input.dispatchMouseEvent.
function Browser:mouse(type, point, fields)
  local event = { type = type, x = point.x, y = point.y }
  for key, value in pairs(fields or {}) do
    event[key] = value
  end
  self:call("Input.dispatchMouseEvent", event)
  self:next_frame()
end

function Browser:drag(from, to, fields)
  fields = fields or {}
  fields.button, fields.clickCount = "left", fields.clickCount or 1
  self:mouse("mousePressed", from, fields)
  self:mouse("mouseMoved", to, fields)
  self:mouse("mouseReleased", to, fields)
end

function Browser:click(point, count)
  self:drag(point, point, { clickCount = count })
end

function Browser:press(key)
  self:call("Input.dispatchKeyEvent", { type = "keyDown", key = key })
  self:next_frame()
end

return Browser
