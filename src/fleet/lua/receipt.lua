-- With no ARGV, reads a receipt. Otherwise ARGV[1], which names an attempt to settle it, takes its place for ARGV[2]
-- seconds, unless another attempt's name is there. Returns what the key holds afterwards.
local receipt = redis.call('MGET', KEYS[1])[1]
if receipt and ARGV[1] and not receipt:find('^settled') then
  redis.call('SET', KEYS[1], ARGV[1], 'EX', ARGV[2])
  return ARGV[1]
end
return receipt
