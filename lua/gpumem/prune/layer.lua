-- Prunes one weight in two stages: checks, which write nothing, and then the method.

local calibration = require "gpumem.prune.calibration"
local meter = require "gpumem.prune.meter"
local method_of = require "gpumem.prune.methods"
local native = require("gpumem")._internal.prune
local values = require "gpumem.internal.values"

local check, stop = values.check, values.stop

---@class gpumem.LayerOptions
---@field activations? gpumem.Storage X, as [samples, in].
---@field gram? gpumem.Storage X^T X, as [in, in].
---@field gram_diagonal? gpumem.Storage [in]; enough for Wanda.
---@field transposed? boolean The weight is stored as [in, out].
---@field clock? fun(): number Seconds, for the latencies.

---@class gpumem.PruneReport
---@field pruned integer The weights chosen.
---@field total integer
---@field sparsity number pruned / total.
---@field zeros integer Those, and any others that are zero.
---@field measurements table<string, number> By the names of the performance assertions.

local DTYPES = { f32 = true, f16 = true, bf16 = true }

---A weight that has passed its checks.
---@class gpumem.prune.Job
---@field meter gpumem.prune.Meter
---@field config gpumem.Config
---@field weight gpumem.Storage
---@field shape integer[] As stored, with a row for a vector.
---@field transposed? boolean
---@field zeros integer
---@field calibration? gpumem.prune.Calibration
local Job = {}
Job.__index = Job

function Job:close()
  if self.calibration then
    self.calibration:close()
  end
end
Job.__close = Job.close

---@param self gpumem.prune.Job
---@param stored gpumem.Storage
---@return gpumem.Storage
local function transpose(self, stored)
  local _ <close> = self.meter:timing("importance")
  local copy = self.meter:step("transpose", stored)
  check(self.meter.exec:synchronize())
  return copy
end

---@param self gpumem.prune.Job
---@param sparsity number
---@param keeps_zeros? boolean
---@return integer pruned, integer zeros
local function run_method(self, sparsity, keeps_zeros)
  local stored <close> = check(self.weight:view { shape = self.shape })
  local copy <close> = self.transposed and transpose(self, stored) or nil
  local pruned, zeros, changed = method_of(self.config) {
    meter = self.meter, weights = copy or stored, zeros = self.zeros, pattern = self.config.pattern,
    sparsity = sparsity, calibration = self.calibration, keeps_zeros = keeps_zeros,
  }
  if copy then
    local _ <close> = self.meter:timing("mask")
    local before = self.meter:name_of(stored)
    local after = self.meter:note("transpose", copy)
    check(native.transpose_into(self.meter.exec, copy, stored))
    self.meter:give_name(stored, changed and after or before)
    check(self.meter.exec:synchronize())
  end
  return pruned, zeros
end

local layer = {}

layer.OPTION_TYPES = {
  activations = "storage", gram = "storage", gram_diagonal = "storage", transposed = "boolean",
  clock = "function",
}

---@param counts { pruned: integer, total: integer, zeros: integer }
---@param exec gpumem.Executor
---@param meters gpumem.prune.Meter[]
---@return gpumem.PruneReport
function layer.report(counts, exec, meters)
  return {
    pruned = counts.pruned, total = counts.total, zeros = counts.zeros,
    sparsity = counts.pruned / math.max(counts.total, 1),
    measurements = meter.measurements(exec, meters),
  }
end

---@param sparsity number
---@param keeps_zeros? boolean Whether SparseGPT must leave zeros as they are.
---@return gpumem.PruneReport
function Job:prune(sparsity, keeps_zeros)
  local counts = { pruned = 0, zeros = 0, total = self.shape[1] * self.shape[2] }
  if counts.total > 0 then
    counts.pruned, counts.zeros = run_method(self, sparsity, keeps_zeros)
  end
  return layer.report(counts, self.meter.exec, { self.meter })
end

---@param self gpumem.prune.Job
---@return integer zeros
local function inspect(self)
  local stored <close> = check(self.weight:view { shape = self.shape })
  local tally = self.meter:tally("inspect", stored)
  if tally.non_finite > 0 then
    local rows, columns = table.unpack(self.shape)
    local index = rows * columns - tally.non_finite
    local one <close> = check(stored:view {
      shape = 1, offset = index * (stored.byte_len // (rows * columns)),
    })
    local value = check(one:read())[1]
    stop("InvalidArgument",
      "the weight has %s at row %d, column %d", value ~= value and "a NaN" or "an infinity",
      index // columns, index % columns)
  end
  return tally.zeros
end

---Stops, as values.stop does, if the weight or its calibration will not do.
---@param exec gpumem.Executor
---@param weight gpumem.Storage
---@param config gpumem.Config Valid.
---@param options gpumem.LayerOptions
---@return gpumem.prune.Job
function layer.prepare(exec, weight, config, options)
  local shape = weight.shape
  if not DTYPES[weight.dtype] then
    stop("InvalidArgument", "the weight must be f32, f16 or bf16, not %s", weight.dtype)
  elseif #shape ~= 1 and #shape ~= 2 then
    stop("InvalidArgument",
      "the weight must be [out, in] or one row, not [%s]; prune a view with such a shape",
      table.concat(shape, ", "))
  end
  local self = setmetatable({
    meter = meter.new(exec, options.clock), config = config, weight = weight,
    shape = #shape == 2 and shape or { 1, shape[1] },
    transposed = #shape == 2 and options.transposed,
  }, Job)
  local inputs, run = self.shape[self.transposed and 1 or 2], config.pattern.m or 1
  if inputs % run ~= 0 then
    stop("InvalidArgument",
      "the weight has %d inputs, which pattern.m (%d) does not divide", inputs, run)
  end
  check(exec:synchronize()) -- earlier work is not this layer's time
  if weight.byte_len > 0 then
    local _ <close> = self.meter:timing("importance")
    self.zeros = inspect(self)
    self.calibration = config:requires_calibration()
      and calibration.take(self.meter, config.method, options, inputs) or nil
  end
  return self
end

---@param exec gpumem.Executor
---@param weight gpumem.Storage
---@param config gpumem.Config
---@param options gpumem.LayerOptions
---@return gpumem.PruneReport? report, string? message, gpumem.Kind? kind
function layer.prune(exec, weight, config, options)
  return values.attempt(function()
    check(config:validate())
    local job <close> = layer.prepare(exec, weight, config, options)
    return job:prune(config.target_sparsity)
  end)
end

return layer
