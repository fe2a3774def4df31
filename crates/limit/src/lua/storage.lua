-- Reads each key once and writes it once, however many decisions of the batch use it.

local function fresh(rule)
  if rule.kind == SLIDING_WINDOW then
    return {}
  elseif rule.kind == FIXED_WINDOW then
    return { 0, now }
  end
  return full_bucket(rule)
end

local function encode(state)
  if #state == 3 then
    return pack('<ddd', state[1], state[2], state[3])
  end
  local parts = {}
  for i = 1, #state, 2 do
    parts[#parts + 1] = pack('<dd', state[i], state[i + 1])
  end
  return table.concat(parts)
end

local function copy(state)
  local other = {}
  for i = 1, #state do
    other[i] = state[i]
  end
  return other
end

local function load_state(index, rule)
  local value, kind = stored[index], rule.kind
  if not value then
    return fresh(rule)
  elseif kind == SPRING_BUCKET then
    return { floor(tonumber(value) or rule.burst), 0, (tonumber(stored[index + 1]) or 0) * SECOND }
  end
  local size = #value
  if kind < SPRING_BUCKET and size == 24 then
    local whole, fraction, at = unpack_from('<ddd', value)
    return { whole, fraction, at }
  elseif kind == SLIDING_WINDOW and size % 16 == 0 or kind == FIXED_WINDOW and size == 16 then
    local state = { unpack_from('<' .. string.rep('d', size / 8), value) }
    state[#state] = nil
    return state
  end
  return fresh(rule)
end

-- A level followed by the warmth and the shares that `value` holds, or by those of a new bucket.
local function with_adaptation(level, value)
  local state = { level[1], level[2], level[3], now, 0, 0, 0, 0 }
  if value and #value >= 40 and #value % 16 == 8 then
    state = { level[1], level[2], level[3], unpack_from('<' .. string.rep('d', #value / 8), value) }
    state[#state] = nil
  end
  return state
end

-- Returns the state as the node reads it: empty for a bucket as good as new.
local function save_state(index, rule, state, reset)
  local value = reset > 0 and encode(state) or ''
  if rule.kind == SPRING_BUCKET then
    local life = expiry(max(reset, floor(2 * rule.burst / rule.tokens) * SECOND, SECOND))
    write(index, text(state[1]), life)
    write(index + 1, text(state[3] / SECOND), life)
    return value
  end
  if rule.kind == FIXED_WINDOW and #value > 16 then
    write(index, value:sub(1, 16), expiry(reset))
    write(index + 1, value:sub(17), expiry(reset))
    return value
  end
  local is_adaptive = #state > 3 and rule.kind < SPRING_BUCKET
  if is_adaptive then
    write(index + 1, value:sub(25), expiry(max(reset, 1)))
  end
  if reset > 0 then
    write(index, is_adaptive and value:sub(1, 24) or value, expiry(reset))
  elseif stored[index] then
    delete(index)
  end
  return value
end
