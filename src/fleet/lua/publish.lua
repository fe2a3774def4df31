-- Stores a node's report, and drops those that are out of date. KEYS: the reports, and when each ends.
-- ARGV: the node, its report (empty when it leaves), and whether it wants all. Returns all reports if it does.
local LIFE_MS = 5000
local time = redis.call('TIME')
local now = time[1] .. string.format('%06d', time[2])
redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])
redis.call('ZADD', KEYS[2], ARGV[2] == '' and 0 or string.format('%.0f', now + LIFE_MS * 1000), ARGV[1])
for _, node in ipairs(redis.call('ZRANGEBYSCORE', KEYS[2], '-inf', now)) do
  redis.call('HDEL', KEYS[1], node)
  redis.call('ZREM', KEYS[2], node)
end
redis.call('PEXPIRE', KEYS[1], LIFE_MS)
redis.call('PEXPIRE', KEYS[2], LIFE_MS)
return ARGV[3] == 'all' and redis.call('HVALS', KEYS[1]) or {}
