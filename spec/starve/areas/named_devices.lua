local gpumem = require "gpumem"

return function(try)
  for _, name in ipairs { "cpu", "sim" } do
    local device <close> = try(gpumem.device, name)
    assert(try(device.info, device).backend == name)
  end
  assert(#try(gpumem.devices) >= 2)
end
