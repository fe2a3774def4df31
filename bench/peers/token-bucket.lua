-- Runs in Redis: a token bucket in Spring's style, with two keys and a refill each whole second.
-- luacheck: read globals redis KEYS ARGV

local rate, burst, cost = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
local now = tonumber(redis.call("TIME")[1])
local level = tonumber(redis.call("GET", KEYS[1])) or burst
local refilled_at = tonumber(redis.call("GET", KEYS[2])) or now

level = math.min(burst, level + math.max(0, now - refilled_at) * rate)
local allowed = level >= cost
if allowed then
    level = level - cost
end

local lifetime = math.ceil(2 * burst / rate)
redis.call("SETEX", KEYS[1], lifetime, level)
redis.call("SETEX", KEYS[2], lifetime, now)
return { allowed and 1 or 0, level }
