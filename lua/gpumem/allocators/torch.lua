-- PyTorch's caching allocator as a resource. docs/allocators.md is the manual.

local Cache = require "gpumem.allocators.torch.cache"
local caches = require "gpumem.allocators.torch.caches"
local gpumem = require "gpumem"
local misuse = require "gpumem.internal.misuse"
local read_settings = require("gpumem.allocators.torch.settings").read

local internal = gpumem._internal
local format_size = internal.format_size

---Backs the cache's segments with the device's memory.
---@class gpumem.torch.DeviceDriver: gpumem.torch.Driver
---@field upstream gpumem.Resource
---@field message? string Of the first failure that was not a lack of memory, or else the last.
---@field kind? gpumem.Kind

---@return gpumem.torch.DeviceDriver
local function new_driver()
  local driver = {}
  local function note(result, message, kind)
    if not result and (driver.kind or "OutOfMemory") == "OutOfMemory" then
      driver.message, driver.kind = message, kind
    end
    return result
  end
  function driver.reserve(bytes, stream)
    -- A replay names streams by their recorded ids, and queues no work on them.
    stream = math.type(stream) == nil and stream or nil
    return note(driver.upstream:try_allocate(bytes, stream, "PyTorch's segment"))
  end
  function driver.map(memory, offset, bytes, page)
    return note(internal.map_virtual(memory, offset, bytes, page))
  end
  function driver.unmap(memory, offset, bytes)
    note(internal.map_virtual(memory, offset, bytes, 0))
  end
  function driver.release(memory)
    note(memory:free())
  end
  return driver
end

---@param cache gpumem.torch.Cache
---@param driver gpumem.torch.DeviceDriver
---@return gpumem.Allocator
local function new_allocator(cache, driver)
  local block_of, segments = {}, cache.segments
  local allocator = {}

  function allocator.allocate(upstream, bytes, stream)
    driver.upstream, driver.message, driver.kind = upstream, nil, nil
    local block = cache:allocate(bytes, cache.guide and cache.guide() or stream)
    if not block then
      if driver.kind and driver.kind ~= "OutOfMemory" then
        return nil, driver.message, driver.kind
      end
      return nil, ("%s asked, with %s reserved of %s%s"):format(format_size(bytes),
        format_size(segments.reserved), format_size(segments.limit),
        driver.message and driver.message:gsub("^%a+", "") or ""), "OutOfMemory"
    end
    local piece, message, kind = block.segment.memory:slice(block.key - block.segment.key, bytes)
    if not piece then
      Cache.free(block)
      return nil, message, kind
    end
    block_of[piece] = block
    return piece
  end

  function allocator.free(_, piece)
    if cache.guide then
      cache.guide()
    end
    Cache.free(block_of[piece])
    block_of[piece] = nil
  end

  function allocator.trim()
    driver.message, driver.kind = nil, nil
    cache:empty()
    return not driver.kind or nil, driver.message, driver.kind
  end

  return allocator
end

---@param device gpumem.Device
---@param options? gpumem.torch.Options
---@return gpumem.Resource? resource, string? message, gpumem.Kind? kind
return function(device, options, ...)
  misuse.no_more(2, ...)
  options = options == nil and {} or options
  misuse.expect(options, "table", "the options")
  local settings, why = read_settings(options --[[@as table]])
  misuse.raise(why)
  local upstream <close>, message, kind = internal.new_virtual(device)
  local info = upstream
  if upstream then
    info, message, kind = device:info()
  end
  if not info then
    return nil, message, kind
  end
  local driver = new_driver()
  local cache = Cache.new(settings --[[@as gpumem.torch.Settings]], info.total_bytes, driver)
  local allocator = new_allocator(cache, driver)
  caches[allocator.allocate] = cache
  return gpumem.resource.custom(upstream, allocator)
end
