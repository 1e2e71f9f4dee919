--- Results as Markdown tables, padded so that they also read well in a terminal.
local format_size = require("gpumem")._internal.format_size

local M = {}

--- Three significant digits.
local function figure(value)
  return (value >= 99.95 and "%.0f" or value >= 9.995 and "%.1f" or "%.2f"):format(value)
end

local function duration(seconds)
  for _, unit in ipairs { { "ns", 1e-9 }, { "us", 1e-6 }, { "ms", 1e-3 } } do
    if seconds < 999.5 * unit[2] then
      return figure(seconds / unit[2]) .. " " .. unit[1]
    end
  end
  return figure(seconds) .. " s"
end

local function time_of(side)
  return duration(side.seconds.median / (side.units or 1))
end

local function with_spread(ratio, words)
  return ("%s%s (%s to %s)"):format(figure(ratio.median), words, figure(ratio.low),
    figure(ratio.high))
end

local function verdict(met, results)
  if met == nil then
    return ""
  end
  return results.smoke and "ran" or met and "met" or "**missed**"
end

local function target_of(case)
  if case.within then
    return ("within %g"):format(case.within)
  elseif case.faster == 1 then
    return "no slower"
  end
  return case.faster and ("at least %g"):format(case.faster) or "none"
end

local function speed_line(case, results)
  if not case.peer_name then
    return nil
  end
  local work = case.work .. (case.unit and ", per " .. case.unit or "")
  local unit = (case.within or case.overhead) and "x as long" or "x as fast"
  local result = verdict(case.met, results)
  if case.table == "gpu" and results.machine.gpu_is_simulated then
    result = "ran; no GPU figure"
  end
  return {
    work,
    time_of(case.ours),
    case.peer_name,
    case.peer and time_of(case.peer) or "missing",
    case.ratio and with_spread(case.ratio, unit) or "",
    target_of(case),
    case.peer and result or "not judged",
  }
end

local function growth_line(case, results)
  local function size(side)
    return side.peak_bytes and figure(side.peak_bytes / (1 << 20)) .. " MiB" or "?"
  end
  return case.growth and {
    case.work,
    case.grown,
    duration(case.ours.seconds.median) .. " to " .. duration(case.larger.seconds.median),
    with_spread(case.growth.time, ""),
    size(case.ours) .. " to " .. size(case.larger),
    verdict(case.growth.met, results),
  }
end

local function memory_line(case)
  local function share(bytes, absent)
    return bytes and ("%.3f"):format(bytes / case.peak_live_bytes) or absent
  end
  local rmm_absent = case.missing and "missing" or "does not fit"
  return {
    case.work,
    format_size(case.peak_live_bytes),
    share(case.smallest_bytes),
    share(case.rmm_smallest_bytes, rmm_absent),
    share(case.reserved_bytes, "does not fit"),
    share(case.rmm_reserved_bytes, rmm_absent),
    share(case.recorded_bytes, ""),
  }
end

local function calls_line(case)
  local line = { case.work }
  for i, card in ipairs(case.cards) do
    line[i + 1] = card.completed
        and ("%d, then %d (%s)"):format(card.first, card.third, format_size(card.page_bytes))
      or "does not fit"
  end
  return line
end

local function assertions_line(case, results)
  local line = { case.work }
  for i, name in ipairs {
    "pruning_importance_latency", "pruning_mask_generation_latency", "pruning_memory_budget",
    "calibration_syscall_budget", "detect_redundant_computation", "detect_memory_thrashing",
  } do
    local value = case.measurements[name]
    line[i + 1] = not value and ""
      or i <= 2 and duration(value / 1000)
      or i == 3 and format_size(value)
      or (i == 4 and "%.0f" or "%.0f%%"):format(value)
  end
  line[#line + 1] = verdict(case.met, results)
  return line
end

local SPEED = { "Work", "gpumem", "Peer or floor", "Its time", "Ratio", "Target", "Result" }
local GROWTH = { "Work", "Ten times the", "Time", "Ratio", "Peak host memory", "Result" }

--- The rows that open the manual's page.
local HEADLINES = {
  ["Pool in C, `lm_infer_512`"] = true,
  ["Pool in C, `pangu_2b6`"] = true,
  ["Pool in C, 10,000 live blocks"] = true,
  ["Load the snapshot `lm_train_1024`"] = true,
  ["Magnitude 50%, 4096 x 4096"] = true,
  ["SparseGPT 50%, 2048 x 2048"] = true,
  ["Causal attention, 2048 x 64"] = true,
  ["Tiled matrix product, 256 wide, on `sim`, checks on"] = true,
  ["Tiled matrix product, 256 wide, with races checked"] = true,
  ["Interpreted SiLU on `sim`, checks on"] = true,
  ["Cache, values of 100 B from 8 processes"] = true,
}

local function headline(case, results)
  return HEADLINES[case.work] and speed_line(case, results) or nil
end

local function other_speed_line(case, results)
  return not HEADLINES[case.work] and speed_line(case, results) or nil
end

--- In a page, a table that `names_machine` starts with a description of the run, and one that is
--- `too_long` is left out.
local TABLES = {
  { name = "headlines", from = "speed", line = headline, header = SPEED, names_machine = true },
  { name = "speed", line = other_speed_line, header = SPEED },
  { name = "growth", from = "speed", line = growth_line, header = GROWTH, too_long = true },
  {
    name = "memory",
    line = memory_line,
    header = { "Trace", "Peak live", "Smallest card", "RMM's", "Reserved, no limit", "RMM's",
      "PyTorch's" },
  },
  {
    name = "calls",
    line = calls_line,
    header = { "Trace", "All 80 GiB free", "1.05 times the peak free", "1.02 times" },
  },
  {
    name = "assertions",
    line = assertions_line,
    header = { "Work", "Importance", "Mask", "Memory", "Calibration calls", "Repeats", "Thrashing",
      "Result" },
  },
  { name = "gpu", line = speed_line, header = SPEED, names_machine = true },
  { name = "gpu-growth", from = "gpu", line = growth_line, header = GROWTH },
}

local function lay_out(lines)
  local widths, rule = {}, {}
  for column in ipairs(lines[1]) do
    widths[column] = 3
    for _, line in ipairs(lines) do
      widths[column] = math.max(widths[column], #line[column])
    end
    rule[column] = ("-"):rep(widths[column])
  end
  table.insert(lines, 2, rule)
  local text = {}
  for i, line in ipairs(lines) do
    local cells = {}
    for column, cell in ipairs(line) do
      cells[column] = cell .. (" "):rep(widths[column] - #cell)
    end
    text[i] = "| " .. table.concat(cells, " | ") .. " |"
  end
  return table.concat(text, "\n")
end

local function add_once(list, text)
  if text and not list[text] then
    list[text], list[#list + 1] = true, text
  end
end

--- A table, and under it what is missing from it and why; nil if it would be empty.
local function render(kind, results)
  local lines, notes = { kind.header }, {}
  for _, case in ipairs(results.cases) do
    if case.table == (kind.from or kind.name) then
      if not case.failed and not case.skipped then
        lines[#lines + 1] = kind.line(case, results)
      end
      local note = case.failed and ("%s **failed**: %s."):format(case.work, case.failed)
        or case.skipped and ("%s was skipped: %s."):format(case.work, case.skipped)
        or case.missing and ("%s is missing: %s."):format(case.peer_name, case.missing)
      add_once(notes, not kind.from and note and "- " .. note)
    end
  end
  local parts = { lines[2] and lay_out(lines) }
  parts[#parts + 1] = notes[1] and table.concat(notes, "\n")
  return parts[1] and table.concat(parts, "\n\n")
end

local function describe_run(results)
  local machine, versions = results.machine, {}
  for _, case in ipairs(results.cases) do
    add_once(versions, case.peer and case.peer.version)
  end
  local sentences = {
    ("gpumem %s on %d threads of %s at %s MHz, %s."):format(results.version, machine.threads,
      machine.processor or "an unknown processor", machine.megahertz or "?",
      machine.system or "Linux"),
    ("GPU: %s. Load average at the start: %s."):format(machine.gpu or "none used",
      machine.load or "?"),
  }
  sentences[#sentences + 1] = versions[1] and "Peers: " .. table.concat(versions, ", ") .. "."
  sentences[#sentences + 1] = results.cpu_time and "Times are the processor's, over all threads."
  sentences[#sentences + 1] = results.caution and "**" .. results.caution .. "**"
  return table.concat(sentences, "\n")
end

---@param results table
---@return string
function M.show(results)
  local parts = { describe_run(results) }
  for _, kind in ipairs(TABLES) do
    parts[#parts + 1] = render(kind, results)
  end
  return table.concat(parts, "\n\n")
end

--- Replaces what stands between `<!-- NAME -->` and `<!-- end -->` for each table that the results
--- have.
---@param path string
---@param results table
---@return boolean? updated
---@return string? message
function M.update(path, results)
  if results.caution or results.cpu_time or results.failures > 0 then
    return nil, "a page takes no smoke run, stand-in, processor time or failed row"
  end
  local input <close>, message = io.open(path)
  local page = input and input:read "a"
  if not page then
    return nil, message or ("cannot read " .. path)
  end
  for _, kind in ipairs(TABLES) do
    local text = not kind.too_long and render(kind, results)
    if text then
      local _, mark = page:find("<!-- " .. kind.name .. " -->\n", 1, true)
      local rest = mark and page:find("<!-- end -->", mark, true)
      if not rest then
        return nil, ("%s has no marks for the table '%s'"):format(path, kind.name)
      end
      local preface = kind.names_machine and describe_run(results) .. "\n\n" or ""
      page = page:sub(1, mark) .. "\n" .. preface .. text .. "\n\n" .. page:sub(rest)
    end
  end
  local output <close> = assert(io.open(path .. ".new", "w"))
  assert(output:write(page))
  assert(output:flush())
  return os.rename(path .. ".new", path)
end

return M
