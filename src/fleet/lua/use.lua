-- Adds to keys' use, once however often it is sent. KEYS: the use, and each writer's last sequence number.
-- ARGV: the writer, its sequence number, how long to keep both, and then keys and tokens.
-- Returns whether this had run before, and each key's use.
local is_repeat = (tonumber(redis.call('HGET', KEYS[2], ARGV[1])) or 0) >= tonumber(ARGV[2])
local reply = { is_repeat and 1 or 0 }
for i = 4, #ARGV, 2 do
  local used = redis.call('HGET', KEYS[1], ARGV[i]) or '0'
  if not is_repeat then
    used = string.format('%.0f', math.min(used + ARGV[i + 1], 9007199254740991))
    redis.call('HSET', KEYS[1], ARGV[i], used)
  end
  reply[#reply + 1] = used
end
if not is_repeat then
  redis.call('HSET', KEYS[2], ARGV[1], ARGV[2])
  redis.call('PEXPIRE', KEYS[1], ARGV[3])
  redis.call('PEXPIRE', KEYS[2], ARGV[3])
end
return reply
