-- What has changed since a version. KEYS: the entries, and the log of changes. ARGV: the version.
-- Returns the time, what the node should do, the version that this brings it to, and then fields and values.
local time = redis.call('TIME')
local now, known = time[1] .. string.format('%06d', time[2]), ARGV[1]
if redis.call('ZCOUNT', KEYS[2], '-inf', '+inf') == 0 then
  return { now, 'empty', '0' }
end
-- A version that is not in the log is too old, or was lost in a failover.
if redis.call('ZCOUNT', KEYS[2], known, known) == 0 then
  return { now, 'reload', redis.call('ZRANGE', KEYS[2], -1, -1)[1]:sub(1, 16) }
end
local changes = redis.call('ZRANGEBYSCORE', KEYS[2], '(' .. known, '+inf', 'LIMIT', 0, 500)
local reply = { now, #changes == 500 and 'more' or 'done', known }
for _, change in ipairs(changes) do
  reply[3] = change:sub(1, 16)
  reply[#reply + 1] = change:sub(17)
  reply[#reply + 1] = redis.call('HGET', KEYS[1], change:sub(17)) or ''
end
return reply
