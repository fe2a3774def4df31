-- Changes entries of one kind. KEYS: the entries, the log of changes, that kind's ends, and the operators' list.
-- ARGV: a deadline, the most of that kind, whether an entry may replace one, a note for the list, and then for each
-- entry its field, its value (empty to remove it) and its end. Returns how many changed, and how many found no room.
local LOGGED, LISTED = 10000, 1000
local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]
-- Whoever asked has been told by now that it failed.
if now > tonumber(ARGV[1]) then
  return 'late'
end
local function text(number)
  return string.format('%016.0f', number)
end

-- Nodes end entries by their own clocks, so these need no place in the log.
for _, field in ipairs(redis.call('ZRANGEBYSCORE', KEYS[3], '-inf', text(now), 'LIMIT', 0, 500)) do
  redis.call('HDEL', KEYS[1], field)
  redis.call('ZREM', KEYS[3], field)
end

local last = redis.call('ZRANGE', KEYS[2], -1, -1)[1]
local version = math.max(now, last and tonumber(last:sub(1, 16)) or 0)
local room, changed, crowded = ARGV[2] - redis.call('ZCOUNT', KEYS[3], '-inf', '+inf'), 0, 0
for i = 5, #ARGV, 3 do
  local field, value = ARGV[i], ARGV[i + 1]
  local exists, is_changed = redis.call('HGET', KEYS[1], field), false
  if value == '' then
    is_changed = redis.call('HDEL', KEYS[1], field) == 1
    redis.call('ZREM', KEYS[3], field)
  elseif not exists and room <= 0 then
    crowded = crowded + 1
  elseif not exists or ARGV[3] == 'replace' then
    redis.call('HSET', KEYS[1], field, value)
    redis.call('ZADD', KEYS[3], ARGV[i + 2], field)
    room, is_changed = room - (exists and 0 or 1), true
  end
  if is_changed then
    version, changed = version + 1, changed + 1
    redis.call('ZADD', KEYS[2], text(version), text(version) .. field)
  end
end
redis.call('ZREMRANGEBYRANK', KEYS[2], 0, -LOGGED - 1)
if ARGV[4] ~= '' and (changed > 0 or #ARGV == 4) then
  redis.call('LPUSH', KEYS[4], ARGV[4])
  redis.call('LTRIM', KEYS[4], 0, LISTED - 1)
end
return { changed, crowded }
