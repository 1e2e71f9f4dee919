local golden = require "gpumem.golden"
local prune = require "gpumem.prune"

local LONG = "a value that outgrows a small buffer"

return function(try, _, folder)
  local path = folder .. "/value.json"
  try(golden.save, path, { [LONG] = { 1, 0.1 + 0.2, true }, text = LONG })
  local value = try(golden.load, path)
  assert(value.text == LONG and value[LONG][2] == 0.1 + 0.2)
  local config = try(prune.load_config, "spec/fixtures/prune/config.json")
  try(config.validate, config)
end
