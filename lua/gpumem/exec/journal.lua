-- Reads what a program's processes wrote to the run's journal, as src/emulate/journal.c has it.

---@class gpumem.exec.Process
---@field id string
---@field name string
---@field has_ended boolean Whether its last work and its leaks were checked.

---@class gpumem.exec.Leak
---@field bytes integer In all.
---@field blocks integer
---@field where string The line that allocated them.
---@field callers? string

---@class gpumem.exec.Journal
---@field processes gpumem.exec.Process[] Those that started CUDA, in that order.
---@field findings { kind: string, message: string }[] Without repeats.
---@field problems string[]
---@field leaks gpumem.exec.Leak[] The most bytes first.
---@field unsupported { call: string, where: string }[]
---@field calls table<string, integer> The uses of each driver call, in all processes.
---@field refusal? string Why the program cannot run here. It starts with a kind.
---@field fault? string
---@field injected? string The call that was made to fail, and its line.
---@field crash? string A line.
---@field waiting? string The line that queued a host function which a call is still waiting for.

---Each takes the journal, an entry's text, what has been seen so far, and the entry's process.
---Of any other subject, the first text is kept.
---@type table<string, fun(journal: gpumem.exec.Journal, text: string, known: table, id: string)>
local SUBJECTS = {}

function SUBJECTS.start(journal, name, known, id)
  known[id] = { id = id, name = name, has_ended = false }
  table.insert(journal.processes, known[id])
end

SUBJECTS["end"] = function(_, _, known, id)
  known[id].has_ended = true
end

function SUBJECTS.finding(journal, message, known)
  -- A loop repeats one bug at other offsets, in other threads and on other streams.
  local shape = message:gsub("([^:%d])%-?%d[%d,]*", "%1")
  if not known[shape] then
    known[shape] = true
    table.insert(journal.findings, { kind = message:match("^%a+"), message = message })
  end
end

function SUBJECTS.problem(journal, text, known)
  journal.problems[#journal.problems + 1] = not known[text] and text or nil
  known[text] = true
end

function SUBJECTS.leak(journal, text, known)
  local bytes, origin = text:match("^(%d+) (.*)$")
  if not known[origin] then
    local where, callers = origin:match("^(.-), from (.*)$")
    known[origin] = { bytes = 0, blocks = 0, where = where or origin, callers = callers }
    table.insert(journal.leaks, known[origin])
  end
  local leak = known[origin]
  leak.bytes, leak.blocks = leak.bytes + tonumber(bytes), leak.blocks + 1
end

function SUBJECTS.unsupported(journal, text, known)
  local call, where = text:match("^(.-)\t(.*)$")
  journal.unsupported[#journal.unsupported + 1] =
    not known[call] and { call = call, where = where } or nil
  known[call] = true
end

function SUBJECTS.waiting(journal, text)
  journal.waiting = text ~= "" and text or nil
end

function SUBJECTS.calls(journal, text)
  local call, count = text:match("^(%S+) (%d+)$")
  journal.calls[call] = (journal.calls[call] or 0) + (math.tointeger(count) or 0)
end

---@param path string It need not exist.
---@return gpumem.exec.Journal
return function(path)
  ---@type gpumem.exec.Journal
  local self =
    { processes = {}, findings = {}, problems = {}, leaks = {}, unsupported = {}, calls = {} }
  local file <close> = io.open(path, "rb")
  local known = {}
  for id, subject, text in (file and file:read("a") or ""):gmatch("(%d+)\0(%a+)\0([^\0]*)\0") do
    if SUBJECTS[subject] then
      SUBJECTS[subject](self, text, known, id)
    else
      self[subject] = self[subject] or text
    end
  end
  table.sort(self.leaks, function(a, b)
    if a.bytes ~= b.bytes then
      return a.bytes > b.bytes
    end
    return a.where .. (a.callers or "") < b.where .. (b.callers or "")
  end)
  return self
end
