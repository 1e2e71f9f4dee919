-- What the manual names exists, and what exists is named in it.

local pages = require "spec.manual.pages"
local support = require "spec.support"

local function lines_of(command)
  local lines = {}
  for line in support.shell(command).stdout:gmatch("[^\n]+") do
    lines[#lines + 1] = line
  end
  assert(#lines > 0, "nothing came from " .. command)
  return lines
end

local function whole_manual()
  local texts = {}
  for i, page in ipairs(pages) do
    texts[i] = page.text
  end
  return table.concat(texts)
end

-- Asserts that `text` has each name as a whole word.
local function assert_names(text, names)
  local absent = {}
  for _, name in ipairs(names) do
    if not text:find("%f[%w_%-]" .. name:gsub("%p", "%%%0") .. "%f[^%w_%-]") then
      absent[#absent + 1] = name
    end
  end
  assert.same({}, absent)
end

-- Anchors are made as GitHub makes them.
local function has_anchor(page, anchor)
  for heading in page.prose:gmatch("\n#+ ([^\n]+)") do
    if heading:lower():gsub("[^%w _-]", ""):gsub(" ", "-") == anchor then
      return true
    end
  end
  return false
end

local function leads_somewhere(page, link)
  local path, anchor = link:match("^([^#]*)#?(.*)$")
  path = path == "" and page.path or (page.path:gsub("[^/]*$", "") .. path):gsub("^docs/%.%./", "")
  if anchor ~= "" then
    return pages[path] ~= nil and has_anchor(pages[path], anchor)
  end
  local file <close> = io.open(path)
  return file ~= nil
end

describe("the manual", function()
  it("has no broken link or anchor", function()
    local broken, count = {}, 0
    for _, page in ipairs(pages) do
      for link in page.prose:gsub("`[^`]*`", ""):gmatch("%]%(([^)]*)%)") do
        count = count + 1
        if not link:find("^https://") and not leads_somewhere(page, link) then
          broken[#broken + 1] = page.path .. ": " .. link
        end
      end
    end
    assert.same({}, broken)
    assert.is_true(count >= #pages)
  end)

  it("names only files of the tree that exist", function()
    local paths = lines_of([[grep -ohE '`(src|spec|lua|examples|bench|tools|include)/[^` ]*`' ]]
      .. "README.md docs/*.md | tr -d '`' | sort -u")
    assert.equal("", support.shell("ls -d " .. table.concat(paths, " ")).stderr)
  end)

  it("lists each page in the README", function()
    assert_names(pages["README.md"].text:match("\n## Manual\n.*"), lines_of "ls docs/*.md")
  end)

  it("names each function that has a type", function()
    assert_names(whole_manual(),
      lines_of [[sed -nE 's/^function \w+[.:](\w+)\(.*/\1/p' lua/gpumem/types/*.lua]])
  end)

  it("has each flag of a command on that command's page", function()
    for command, page in pairs {
      run = "scenarios", replay = "traces", prune = "pruning", doctor = "doctor", exec = "exec",
    } do
      local flags = {}
      for flag in support.cli(command, "--help").stdout:gmatch("\n +(%-%-[%l-]+)") do
        flags[#flags + 1] = flag
      end
      assert.is_true(#flags > 2, command)
      assert_names(pages["docs/" .. page .. ".md"].text, flags)
    end
  end)

  it("has each environment variable that gpumem reads in one list", function()
    assert_names(pages["docs/limits.md"].text:match("\n## Environment.*"), lines_of([[
      { grep -rohE 'getenv[( ]"\w+' src lua; grep -rohE 'getenv[( ]"GPUMEM_\w+' bench spec; } |
        cut -d '"' -f 2 | sort -u]]))
  end)

  it("describes each folder of src/ and each command of ./run", function()
    local architecture = pages["docs/architecture.md"].text
    assert_names(architecture, lines_of "ls -d src/*")
    assert_names(architecture,
      lines_of [[sed -nE '/^usage: /,/^END/s/^  ([a-z-]+).*/run \1/p' run]])
  end)
end)
