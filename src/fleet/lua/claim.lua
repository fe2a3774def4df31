-- Gives a notice to the first node that asks, as often as that node asks. ARGV: the node, and how long to remember.
redis.call('SET', KEYS[1], ARGV[1], 'NX', 'PX', ARGV[2])
return redis.call('MGET', KEYS[1])
