-- Finds the inner layers of a plain network, one without blocks, by which matrix feeds which.

---@class gpumem.prune.Link One matrix.
---@field name string
---@field series string Its name without the numbers, which "fc1" and "fc2" share.
---@field place string Sorts a series by its numbers.
---@field inputs integer
---@field outputs integer
---@field has_bias boolean

local chain = {}

---@param name string
---@return string? bias The name that the layer's bias would have.
function chain.bias_of(name)
  local module = name:match("^(.*)weight$") or name:match("^(.*)kernel$")
  return module and module .. "bias" or name:find("[./]w$") and name:sub(1, -2) .. "b" or nil
end

---@param matrix gpumem.prune.Tensor
---@param shapes table<string, integer[]>
---@return gpumem.prune.Link
local function link_of(matrix, shapes)
  local name, outputs, inputs = matrix.name, table.unpack(matrix.shape)
  local bias = shapes[chain.bias_of(name)]
  if bias and bias[1] == inputs or not bias and (name:find("kernel$") or name:find("[./]w$")) then
    inputs, outputs = outputs, inputs
  end
  local place = {}
  for digits in name:gmatch("%d+") do
    place[#place + 1] = ("0"):rep(10 - #digits) .. digits
  end
  return {
    name = name, series = name:gsub("[._]?%d+", ""), place = table.concat(place), inputs = inputs,
    outputs = outputs, has_bias = bias ~= nil,
  }
end

---@param link gpumem.prune.Link
---@param next_link gpumem.prune.Link It takes as many inputs as the first has outputs.
---@param consumers table<integer, gpumem.prune.Link[]> By their count of inputs.
---@return boolean
local function surely_feeds(link, next_link, consumers)
  if link.series == next_link.series then
    return link.place < next_link.place
  end
  -- Only shapes give the order here, and a square matrix or a cycle could have either.
  return link.inputs ~= link.outputs and not consumers[next_link.outputs]
end

---@param tensors gpumem.prune.Tensor[] All of the model's.
---@return table<string, true>? inner By name. Nil for loose matrices, which form no network.
function chain.inner_layers(tensors)
  local shapes, links, consumers, inner, is_network = {}, {}, {}, {}, false
  for _, tensor in ipairs(tensors) do
    shapes[tensor.name], is_network = tensor.shape, is_network or #tensor.shape > 2
  end
  for _, tensor in ipairs(tensors) do
    if #tensor.shape == 2 then
      local link = link_of(tensor, shapes)
      links[#links + 1], consumers[link.inputs] = link, consumers[link.inputs] or {}
      table.insert(consumers[link.inputs], link)
    end
  end
  for _, link in ipairs(links) do
    for _, consumer in ipairs(consumers[link.outputs] or {}) do
      is_network = is_network or consumer ~= link
        and (link.has_bias or link.inputs ~= consumer.inputs or link.outputs ~= consumer.outputs)
      inner[link.name] = inner[link.name] or surely_feeds(link, consumer, consumers) or nil
      if is_network and inner[link.name] then
        break
      end
    end
  end
  return is_network and inner or nil
end

return chain
