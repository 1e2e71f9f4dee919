local gpumem = require "gpumem"

return function(try, _, folder)
  local path = folder .. "/cache"
  local one <close> = try(gpumem.cache, path)
  local two <close> = try(gpumem.cache, path, { lock_timeout = 30 })
  for _, value in ipairs { "old", ("new"):rep(100) } do
    try(one.put, one, "key", value)
    assert(try(one.get, one, "key") == value)
  end
  try(two.put, two, "other", "")
  if one:valid() and two:valid() then
    try(one.compact, one)
    assert(try(two.get, two, "key") == ("new"):rep(100))
    assert(try(function() return #two end) == 2)
    try(function()
      for key, value in pairs(one) do
        assert(key == "key" or value == "")
      end
    end)
  end

  local writer <close> = try(gpumem.cache_file, folder .. "/shared")
  local reader <close> = try(gpumem.cache_file, folder .. "/shared")
  if writer:valid() and reader:valid() then
    try(writer.lock, writer)
    try(writer.write, writer, ("news"):rep(20))
    writer:unlock()
    assert(try(reader.lock, reader) == ("news"):rep(20))
  end
end
