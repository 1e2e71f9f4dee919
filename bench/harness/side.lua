--- One side of a comparison: a process of its own, so that its memory and threads are its own too.
---
--- It sets up, then answers each line of its standard input with a line of JSON:
---
---   (when ready)   { version? }, or { missing = "why" } and it ends
---   time           { seconds, units?, peak_bytes? } for one piece of work
---   save PATH      {} once it has written its last result there, as floats
---   stop           it ends
local support = require "bench_support"
local json = require("gpumem")._internal.json

--- What to run: exactly one of `program`, `lua` and `python`.
---@class bench.SideSpec
---@field name? string of a peer, for the tables
---@field needs? string what tools/bench.sh must fetch for it
---@field program? any[] a built program and its arguments
---@field lua? string "file.function" in bench/sides
---@field python? string the same
---@field with? table that function's parameters
---@field threads? integer how many threads gpumem may use

---@class bench.Side
---@field hello table its first reply
---@field private pid integer
---@field private replies file*
---@field private requests file*
local Side = {}
Side.__index = Side

local M = {}

---@param words any[]
---@return string
function M.command(words)
  local quoted = {}
  for i, word in ipairs(words) do
    quoted[i] = "'" .. tostring(word):gsub("'", [['\'']]) .. "'"
  end
  return table.concat(quoted, " ")
end

---@param command string
---@return string
function M.output_of(command)
  local pipe <close> = assert(io.popen(command))
  return pipe:read "a"
end

local function interpreter()
  local first = 0
  while arg[first - 1] do
    first = first - 1
  end
  return arg[first]
end

local function words_for(spec, options)
  local folder, parameters = options.root .. "/bench/sides/", json.encode(spec.with or {})
  if spec.program then
    return { options.build .. "/bench/" .. spec.program[1], table.unpack(spec.program, 2) }
  elseif spec.lua then
    return { interpreter(), folder .. "serve.lua", spec.lua, parameters }
  end
  local python = os.getenv "GPUMEM_BENCH_PYTHON" or "python3"
  if M.output_of("command -v " .. M.command { python }) == "" then
    return nil, "there is no " .. python
  end
  return { python, "-B", folder .. "serve.py", spec.python, parameters }
end

local function environment(spec, options)
  local threads = spec.threads or os.getenv "GPUMEM_THREADS" or support.processors()
  return M.command {
    "env",
    "LUA_PATH_5_4=" .. package.path,
    "LUA_CPATH_5_4=" .. package.cpath,
    "GPUMEM_THREADS=" .. (spec.threads or os.getenv "GPUMEM_THREADS" or ""),
    "OMP_NUM_THREADS=" .. threads,
    "OPENBLAS_NUM_THREADS=" .. threads,
    options["cpu-time"] and "GPUMEM_BENCH_CPU_TIME=1" or nil,
  }
end

---@private
function Side:reply()
  local line = self.replies:read "l"
  local reply = line and json.decode(line)
  if type(reply) ~= "table" then
    error(line and "a side said: " .. line or "a side ended early; see standard error", 0)
  end
  support.await_rest(self.pid)
  return reply
end

---@param request string
---@return table reply
function Side:ask(request)
  assert(self.requests:write(request, "\n"))
  assert(self.requests:flush())
  return self:reply()
end

---@return integer? bytes The most memory that the process has had resident.
function Side:peak_bytes()
  local status <close> = io.open(("/proc/%d/status"):format(self.pid))
  local kibibytes = status and status:read("a"):match "VmHWM:%s*(%d+)"
  return kibibytes and math.tointeger(kibibytes * 1024)
end

function Side:__close()
  self.requests:write "stop\n"
  self.requests:flush()
  self.replies:close()
  self.requests:close()
end

--- Starts a side and waits until it is ready.
---@param spec bench.SideSpec
---@param options bench.Options
---@return bench.Side? side To be closed.
---@return string? why It is missing.
function M.start(spec, options)
  local words, why = words_for(spec, options)
  if not words then
    return nil, why
  end
  local fifo = options.scratch .. "/requests"
  assert(os.execute(M.command { "mkfifo", fifo }))
  local replies = assert(io.popen(("exec <%s; echo $$; exec %s %s"):format(
    M.command { fifo }, environment(spec, options), M.command(words))))
  -- Open for reading too, or a request to a side that has ended would kill us with SIGPIPE.
  local requests = assert(io.open(fifo, "r+"))
  local side = setmetatable(
    { replies = replies, requests = requests, pid = tonumber(replies:read "l") }, Side)
  os.remove(fifo)
  local started, hello = pcall(Side.reply, side)
  if started and not hello.missing then
    side.hello = hello
    return side
  end
  side:__close()
  if not started then
    error(hello, 0)
  end
  return nil, hello.missing
end

--- The first reply of a side that has nothing more to do.
---@param spec bench.SideSpec
---@param options bench.Options
---@return table? reply
---@return string? why It is missing.
function M.once(spec, options)
  local side <close>, why = M.start(spec, options)
  return side and side.hello, why
end

return M
