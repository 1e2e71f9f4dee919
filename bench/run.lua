-- Measures gpumem beside its peers. It needs only Lua, this folder, lua/ and the built files.

local USAGE = [[
usage: ./run bench [ROW...] [TRACE...] [OPTION...]
       lua5.4 bench/run.lua ...            the same, building and fetching nothing

With no ROW: every row, and those of the GPU if there is one. `all` is the same, but fails without
a GPU; `host` leaves the GPU out. A name also chooses the rows that start with it and a dash.
A TRACE is any file that `gpumem replay` reads. The default is those in ../shared/data/traces,
or else the sample in examples/traces.

  --list          name the rows
  --json          print one JSON object in place of the tables
  --show FILE     take the results from such a file, measuring nothing
  --update PAGE   also put the tables between their marks in a Markdown page
  --smoke         one round at small sizes: it shows that the rows run, and gives no figure
  --cpu-time      time by the processor and not the wall, for tuning on a busy machine
  --build FOLDER  where the built files are (default build/bench)

GPUMEM_BENCH_PYTHON names a Python that has NumPy and torch. The exit status is 1 if a row could
not run or its results disagreed with the peer's. A missed target or a missing peer is not that.
]]

local root = (arg[0]:match "^(.*)/" or ".") .. "/.."

local function refuse(message)
  io.stderr:write("bench: ", message, "\n")
  os.exit(2)
end

--- `--peers` is for tools/bench.sh: it names what the chosen rows need, one a line.
local function parse_arguments()
  local flags = { help = true, list = true, json = true, smoke = true, ["cpu-time"] = true,
    peers = true }
  local takes_value = { show = true, update = true, build = true }
  ---@type table<string, any>
  local options = { names = {}, traces = {}, root = root, build = root .. "/build/bench" }
  local words = table.move(arg, 1, #arg, 1, {})
  while #words > 0 do
    local word = table.remove(words, 1)
    local option = word == "-h" and "help" or word:match "^%-%-(.*)"
    if flags[option] then
      options[option] = true
    elseif takes_value[option] then
      options[option] = table.remove(words, 1) or refuse(word .. " needs a value")
    elseif option then
      refuse("there is no option " .. word .. "; try --help")
    else
      table.insert(word:find "[./]" and options.traces or options.names, word)
    end
  end
  return options
end

local options = parse_arguments()
if options.help then
  return io.stdout:write(USAGE)
end
package.path = ("%s/?.lua;%s/lua/?.lua;%s"):format(root, root, package.path)
package.cpath = ("%s/lib/lua/5.4/?.so;%s/bench/?.so;%s"):format(options.build, options.build,
  package.cpath)

local json = require("gpumem")._internal.json
local session = require "bench.harness.session"
local tables = require "bench.harness.tables"

local function read_results(path)
  local file <close>, message = io.open(path)
  local results = json.decode(file and file:read "a" or refuse(message) or "")
  local is_ours = type(results) == "table" and results.format == session.FORMAT
  return is_ours and results or refuse(path .. " is not what --json prints")
end

if options.list then
  return io.stdout:write(session.list())
elseif options.peers and options.show then
  return
end

local results, message
if options.show then
  results = read_results(options.show)
elseif options.peers then
  results, message = session.peers(options)
  return print(table.concat(results or refuse(message) or {}, "\n"))
else
  results, message = session.run(options)
end
results = results or refuse(message) or {}
print(options.json and json.encode(results) or tables.show(results))
if options.update then
  local updated, why = tables.update(options.update, results)
  if not updated then
    refuse(why)
  end
end
os.exit(results.failures == 0)
