-- The README and the pages under docs/, parted into prose and fenced blocks.

local support = require "spec.support"

-- A block has `language`, `text` and `line`, and `not_run` if a comment before it says so.
local function read_page(path)
  local page = { path = path, text = support.read_file(path), blocks = {} }
  local prose, block, number = {}, nil, 0
  for line in page.text:gmatch("(.-)\n") do
    number = number + 1
    local fence = line:match("^%s*```(.*)")
    if block and fence then
      block = nil
    elseif block then
      block.text = block.text .. line .. "\n"
    elseif fence then
      local not_run = (prose[#prose] or ""):find("^<!%-%- not run: .+ %-%->$") ~= nil
      block = { language = fence, text = "", line = number, not_run = not_run }
      table.insert(page.blocks, block)
      table.insert(prose, "")
    else
      table.insert(prose, line)
    end
  end
  assert(not block, path .. " ends inside a block")
  page.prose = "\n" .. table.concat(prose, "\n")
  return page
end

local pages = {}
for path in support.shell("ls README.md docs/*.md").stdout:gmatch("[^\n]+") do
  pages[#pages + 1] = read_page(path)
  pages[path] = pages[#pages]
end
return pages
