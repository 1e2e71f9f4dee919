-- Prints what the driver says of itself and its GPUs, as JSON. With "hold", it then stays: without
-- persistence mode, a GPU that no process holds takes seconds to start for each of the others. It
-- makes no context, so a GPU in exclusive mode stays free.

local internal = require("gpumem")._internal

local driver, message = internal.doctor.driver()
if driver then
  driver.may_be_under_mps = require("gpumem.doctor.probe").may_be_under_mps(driver)
end
print(internal.json.encode(driver or { error = message }))
while arg[1] == "hold" do
  require("system").sleep(60)
end
