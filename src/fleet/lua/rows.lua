-- Reads rows of use. KEYS: a shard's totals, and its notes. ARGV: keys.
-- Returns each key's total, numbers and details, with empty text for what there is none of.
local reply = {}
for _, key in ipairs(ARGV) do
  reply[#reply + 1] = redis.call('HGET', KEYS[1], key) or ''
  reply[#reply + 1] = redis.call('HGET', KEYS[2], '=' .. key) or ''
  reply[#reply + 1] = redis.call('HGET', KEYS[2], '/' .. key) or ''
end
return reply
