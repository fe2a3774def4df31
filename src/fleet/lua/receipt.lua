-- Hands a receipt out once. ARGV[1] takes its place for ARGV[2] seconds, so that a repeat is told from an unknown id.
local receipt = redis.call('MGET', KEYS[1])[1]
if receipt and receipt ~= ARGV[1] then
  redis.call('SET', KEYS[1], ARGV[1], 'EX', ARGV[2])
end
return receipt
