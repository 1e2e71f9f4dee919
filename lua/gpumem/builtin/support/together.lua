-- Runs one function on several threads.

local gpumem = require "gpumem"

---Calls fn(index, ...) on each of `count` threads, and gives their first results. It waits for
---them all even if one fails, so that none is interrupted while it holds something.
---@param count integer
---@param fn function As for gpumem.thread.
---@param ... any
---@return any[]
return function(count, fn, ...)
  local threads <close> = setmetatable({}, {
    __close = function(threads)
      for _, thread in ipairs(threads) do
        thread:close()
      end
    end,
  })
  local results, failure = {}, nil
  for index = 1, count do
    threads[index], failure = gpumem.thread(fn, index, ...)
    if failure then
      break
    end
  end
  for index, thread in ipairs(threads) do
    local succeeded, result = thread:join()
    results[index] = result
    failure = failure or not succeeded and ("thread %d: %s"):format(index, result) or nil
  end
  if failure then
    error(failure, 0)
  end
  return results
end
