-- Notes keys' last plans. KEYS: the present span's hash, and the one before.
-- ARGV: how long a hash lives in milliseconds, and then each key's digest and its plan, which is empty if it has none.
for i = 2, #ARGV, 2 do
  redis.call('HDEL', KEYS[2], ARGV[i])
  if ARGV[i + 1] == '' then
    redis.call('HDEL', KEYS[1], ARGV[i])
  else
    redis.call('HSET', KEYS[1], ARGV[i], ARGV[i + 1])
  end
end
return redis.call('PEXPIRE', KEYS[1], ARGV[1])
