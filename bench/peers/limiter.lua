-- Runs in nginx: one call of token-bucket.lua for each request, over pooled connections.
-- luacheck: globals ngx

local redis = require("nginx.redis")

local POOL_IDLE_MS = 3600 * 1000
local POOL_SIZE = 128

local limiter = {}
local settings, script, digest

function limiter.configure(given)
    settings = given
    local file = assert(io.open(ngx.config.prefix() .. "token-bucket.lua"))
    script = file:read("*a")
    file:close()
    digest = ngx.sha1_bin(script):gsub(".", function(byte)
        return string.format("%02x", byte:byte())
    end)
end

-- A failure raises, which answers 500 and so fails the run.
local function take(key)
    local prefix = "limit.{" .. key .. "}"
    local tokens, timestamp = prefix .. ".tokens", prefix .. ".timestamp"
    local store = redis:new()
    assert(store:connect("127.0.0.1", settings.redis_port))
    local reply, failure = store:evalsha(digest, 2, tokens, timestamp, settings.rate, settings.burst, 1)
    if not reply and failure:find("NOSCRIPT", 1, true) then
        reply, failure = store:eval(script, 2, tokens, timestamp, settings.rate, settings.burst, 1)
    end
    assert(reply, failure)
    store:set_keepalive(POOL_IDLE_MS, POOL_SIZE)
    return reply[1] == 1, reply[2]
end

function limiter.check()
    local allowed, remaining = take(ngx.var.http_token .. "-" .. ngx.var.uri)
    local header = ngx.header
    header["X-RateLimit-Remaining"] = remaining
    header["X-RateLimit-Replenish-Rate"] = settings.rate
    header["X-RateLimit-Burst-Capacity"] = settings.burst
    header["X-RateLimit-Requested-Tokens"] = 1
    if not allowed then
        header["Retry-After"] = 1
        header["Content-Length"] = 0
        ngx.status = 429
        -- With the headers sent, nginx leaves out its built-in page.
        ngx.send_headers()
        return ngx.exit(ngx.HTTP_OK)
    end
end

return limiter
