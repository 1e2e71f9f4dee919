-- Runs the manual's examples. docs/architecture.md says how to write one.

local pages = require "spec.manual.pages"
local support = require "spec.support"
local tensor_files = require "spec.support.tensor_files"
local kernel_helpers = require "spec.kernel.helpers"

local function succeed(command)
  local run = support.shell(command)
  assert(run.status == 0, command .. ": " .. run.stderr)
  return run.stdout
end

-- A folder for PATH, in which the commands that the manual names are those under test.
local function make_commands()
  local folder = tensor_files.folder()
  local lua = succeed("command -v " .. support.quote(support.interpreter)):match("[^\n]+")
  for name, script in pairs {
    ["lua5.4"] = "exec " .. support.command(lua),
    gpumem = "exec " .. support.command(lua, support.prefix .. "/bin/gpumem"),
    busted = "shift # --lua\nexec " .. support.command(lua, support.root .. "/spec/runner.lua"),
  } do
    support.write_file(folder .. "/" .. name, "#!/bin/sh\n" .. script .. ' "$@"\n')
  end
  succeed("chmod +x " .. support.quote(folder) .. "/*")
  return folder
end

-- The checkout's examples, and small stand-ins for the files that a reader is told to bring.
local function make_reader_folder()
  local folder = tensor_files.folder()
  succeed(("cd %s && ln -s %s/examples . && ln -s %s job.pickle && mkdir distilgpt2"):format(
    support.quote(folder), support.quote(support.root),
    support.quote(support.root .. "/spec/fixtures/traces/snapshot_protocol_4.pickle")))
  tensor_files.write(folder .. "/distilgpt2/model.safetensors",
    { tensor_files.tensor("fc.weight", { 8, 8 }) })
  tensor_files.write(folder .. "/calibration.safetensors",
    { tensor_files.tensor("fc.weight.activations", { 16, 8 }) })
  return folder
end

-- Puts `lines` into a file that an earlier block saved.
local function insert_lines(path, before, lines)
  local text = support.read_file(path)
  local head = assert(text:match("^" .. ("[^\n]*\n"):rep(before - 1)), "the file is too short")
  support.write_file(path, head .. lines .. text:sub(#head + 1))
end

local function lua_examples(block)
  local edited, before, lines = block.text:match("^%-%- ([%w_]+%.lua), before line (%d+)\n(.*)")
  if edited then
    return { { file = edited, before = tonumber(before), source = lines } }
  end
  local name = block.text:match("^%-%- ([%w_]+%.lua)\n")
  local shown = {}
  for text in block.text:gmatch("%-%-> ([^\n]*)") do
    shown[#shown + 1] = text
  end
  return { {
    file = name or "example.lua",
    source = block.text,
    command = not name and "lua5.4 example.lua" or nil,
    shown = table.concat(shown, "\n"),
  } }
end

local function shell_examples(block)
  local examples = {}
  for command in ("\n" .. block.text):gmatch("\n(gpumem [^\n]*)") do
    examples[#examples + 1] = { command = command, shown = "" }
  end
  return examples
end

local function console_examples(block)
  local examples = {}
  for line in block.text:gmatch("(.-)\n") do
    if line:find("^%$ ") then
      examples[#examples + 1] = { command = line:sub(3), shown = "" }
    else
      examples[#examples].shown = examples[#examples].shown .. line .. "\n"
    end
  end
  return examples
end

local READERS = { lua = lua_examples, sh = shell_examples, console = console_examples }

local function words(text)
  return (text:gsub("%s+", " "):gsub("^ ", ""):gsub(" $", ""))
end

local function check(example, run)
  local output = run.stdout .. run.stderr
  assert.equal(example.shown:find("FAILED") and 1 or 0, run.status, output)
  assert.equal("", run.stderr)
  if example.shown ~= "" then
    local pattern = words(example.shown):gsub("%p", "%%%0"):gsub(" ?%%%.%%%.%%%. ?", ".-")
    assert(words(output):find("^" .. pattern .. "$"),
      ("the manual shows:\n%s\nbut it printed:\n%s"):format(example.shown, output))
  end
end

describe("the manual's example at", function()
  local commands
  setup(function()
    commands = make_commands()
  end)

  for _, page in ipairs(pages) do
    local folder
    local function try(example)
      folder = folder or make_reader_folder()
      if example.before then
        insert_lines(folder .. "/" .. example.file, example.before, example.source)
      elseif example.file then
        support.write_file(folder .. "/" .. example.file, example.source)
      end
      if not example.command then
        local name = example.file:gsub("%p", "%%%0")
        return assert.matches("\n%$ [^\n]* " .. name, page.text, "no command runs this file")
      end
      if (example.source or ""):find(":compile") then
        kernel_helpers.need_nvrtc(pending)
      end
      check(example, support.shell(("cd %s && export PATH=%s:$PATH && %s"):format(
        support.quote(folder), support.quote(commands), example.command)))
    end

    for _, block in ipairs(page.blocks) do
      local read = not block.not_run and READERS[block.language]
      for _, example in ipairs(read and read(block) or {}) do
        it(("%s:%d holds: %s"):format(page.path, block.line, example.file or example.command),
          function() try(example) end)
      end
    end
  end
end)
