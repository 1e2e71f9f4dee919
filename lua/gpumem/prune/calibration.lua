-- A layer's calibration: its checks, and what Wanda and SparseGPT make of it.

local native = require("gpumem")._internal.prune
local values = require "gpumem.internal.values"

local check, stop = values.check, values.stop

local FORMS = { "activations", "gram", "gram_diagonal" }

---@class gpumem.prune.Calibration
---@field meter gpumem.prune.Meter
---@field form "activations"|"gram"|"gram_diagonal"
---@field data gpumem.Storage
---@field norms gpumem.Storage Of the inputs, times `scale`.
---@field scale number
local Calibration = {}
Calibration.__index = Calibration

function Calibration:close()
  self.norms:close()
end

---@return gpumem.Handle hessian Factored; to <close>.
---@return integer name
function Calibration:factored_hessian()
  local name = self.meter:note("hessian", self.data)
  local hessian
  do
    local _ <close> = self.meter:calibrating()
    hessian = check(native.hessian(self.data, self.form == "gram", self.scale))
  end
  local factored, message, kind = native.factor(hessian)
  if not factored then
    hessian:close()
    check(nil, message, kind)
  end
  return hessian, name
end

---@param method string
---@param options gpumem.LayerOptions
---@return string form, gpumem.Storage data
local function choose_form(method, options)
  local given = {}
  for _, form in ipairs(FORMS) do
    given[#given + 1] = options[form] and form or nil
  end
  if #given == 0 then
    stop("InvalidArgument", "%s needs calibration: give %s", method,
      method == "wanda" and "activations, gram or gram_diagonal" or "activations or gram")
  elseif #given > 1 then
    stop("InvalidArgument", "the calibration has both %s and %s: give one", given[1], given[2])
  end
  local form, data = given[1], options[given[1]]
  form = form == "gram" and #data.shape == 1 and "gram_diagonal" or form
  if form == "gram_diagonal" and method ~= "wanda" then
    stop("InvalidArgument",
      "%s needs activations or the whole gram as calibration, not gram_diagonal", method)
  end
  return form, data
end

---@param form string
---@param data gpumem.Storage
---@param inputs integer
local function check_layout(form, data, inputs)
  local shape, dtype = data.shape, data.dtype
  local wanted = form == "gram_diagonal" and { inputs }
    or { form == "gram" and inputs or "samples", inputs }
  if #shape ~= #wanted or shape[#shape] ~= inputs or form == "gram" and shape[1] ~= inputs then
    stop("InvalidArgument",
      "the calibration's %s must have the shape [%s] for a weight with %d inputs, not [%s]",
      form, table.concat(wanted, ", "), inputs, table.concat(shape, ", "))
  elseif shape[1] == 0 then
    stop("InvalidArgument", "the calibration's %s have no samples", form)
  elseif not dtype:find("^b?f") or form == "activations" and dtype == "f64" then
    stop("InvalidArgument", "the calibration's %s must be %s, not %s", form,
      form == "activations" and "f32, f16 or bf16" or "f64, f32, f16 or bf16", dtype)
  end
end

local calibration = {}

---Checks all of it, which finds the norms on the way.
---@param meter gpumem.prune.Meter
---@param method string
---@param options gpumem.LayerOptions
---@param inputs integer
---@return gpumem.prune.Calibration
function calibration.take(meter, method, options, inputs)
  local form, data = choose_form(method, options)
  check_layout(form, data, inputs)
  if method == "sparse_gpt" then
    check(native.openblas())
  end
  local _ <close> = meter:calibrating()
  local squares <close> = form == "activations" and meter:step("column_squares", data)
    or check(data:view { shape = { form == "gram" and inputs or 1, inputs } })
  local name = meter:note("norms", squares, form)
  local norms, scale = check(native.norms(meter.exec, squares, form == "gram", form))
  meter:give_name(norms, name)
  return setmetatable({ meter = meter, form = form, data = data, norms = norms, scale = scale },
    Calibration)
end

return calibration
