-- Reads what the first format of notices left behind. ARGV[1] is a verb.

-- KEYS: a claim. ARGV: an allowance, and how long to remember it. Returns whether the claim stands for that allowance.
-- A claim names no allowance, so it is taken to be for the first that is asked about.
if ARGV[1] == 'covers' then
  local claim, wanted = redis.call('MGET', KEYS[1])[1], 'allowance:' .. ARGV[2]
  if claim and not claim:find('^allowance:') then
    redis.call('SET', KEYS[1], wanted, 'PX', ARGV[3])
    return 1
  end
  return claim == wanted and 1 or 0
end

-- KEYS: the list of notices that were handed over. ARGV: the notice to take off its head, for good or to its end.
if redis.call('LRANGE', KEYS[1], 0, 0)[1] == ARGV[2] then
  redis.call('LPOP', KEYS[1])
  if ARGV[1] == 'rotate' then
    redis.call('RPUSH', KEYS[1], ARGV[2])
  end
end
return 0
