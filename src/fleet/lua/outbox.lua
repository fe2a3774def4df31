-- One limit's unsent notices. KEYS: the notices and their claimants, when each claim ends, and a notice's mark as sent.
-- ARGV: a verb, the time, the verb's number, and for all but `list` a notice's id, the node and the notice.
local LIFE_MS = 2 * 86400 * 1000
local notices, claims, sent = KEYS[1], KEYS[2], KEYS[3]
local verb, now, number, id, node, notice = unpack(ARGV)

local function remove(which)
  redis.call('HDEL', notices, which, which .. ':node', which .. ':until')
  redis.call('ZREM', claims, which)
end

local function store(claimed_until)
  redis.call('HSET', notices, id, notice, id .. ':node', node, id .. ':until', claimed_until)
  redis.call('ZADD', claims, claimed_until, id)
  redis.call('PEXPIRE', notices, LIFE_MS)
  redis.call('PEXPIRE', claims, LIFE_MS)
end

if verb == 'list' then
  local found = {}
  for _, unclaimed in ipairs(redis.call('ZRANGEBYSCORE', claims, '-inf', now, 'LIMIT', 0, number)) do
    local text = redis.call('HGET', notices, unclaimed)
    if text then
      found[#found + 1] = text
    else
      -- Redis has evicted the hash.
      remove(unclaimed)
    end
  end
  return found
end

if verb == 'finish' then
  redis.call('SET', sent, '1', 'PX', number)
end
if redis.call('MGET', sent)[1] then
  remove(id)
  return 'sent'
end
local claimed_until = redis.call('HGET', notices, id .. ':until')
if claimed_until and tonumber(claimed_until) > tonumber(now) and redis.call('HGET', notices, id .. ':node') ~= node then
  return 'taken'
end
if verb == 'claim' then
  store(number)
elseif verb == 'discard' then
  remove(id)
elseif not claimed_until and redis.call('ZCOUNT', claims, '-inf', '+inf') < tonumber(number) then
  store(0)
end
return 'written'
