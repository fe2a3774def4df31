-- The files of this folder are joined in the order that redis/script.rs gives, with one way to reach the keys.
-- Each algorithm is the twin of its Rust file under rule/, which has the reasons; tests compare them.
-- An algorithm is called as (state, rule, verb, amount, a, b) and returns a ruling:
-- refused (0 or 1), remaining, wait, reset, mark, leased. Times are in microseconds.
-- Redis builds every function anew for each call, so the rarer algorithms are made only when a rule needs them.

local floor, ceil, min, max = math.floor, math.ceil, math.min, math.max
local pack, unpack_from, format = struct.pack, struct.unpack, string.format

local SHAPER, SPRING_BUCKET, SLIDING_WINDOW, FIXED_WINDOW, SLOTS, ACCOUNT = 3, 4, 5, 6, 7, 8
local TAKE, ADJUST, CANCEL, PEEK, RESET, ENTER, RENEW, LEAVE, CHARGE, CAPPED_CHARGE = 1, 2, 3, 4, 5, 6, 7, 8, 9, 10
local RESERVE, RESTORE, NEVER, SECOND = 0, 11, -1, 1000000

local now, keep_longer = tonumber(ARGV[1]), 0
if now then
  -- Keys expire in real time, which a given clock need not keep up with.
  keep_longer = 60000
else
  local time = redis.call('TIME')
  now = time[1] * SECOND + time[2]
end

-- Lua prints 14 digits unless told otherwise. '%d' is much the faster, but may have only 32 bits.
local function text(number)
  return format(number < 2 ^ 31 and number > -2 ^ 31 and '%d' or '%.0f', number)
end

local function expiry(micros)
  return text((micros < 1e18 and ceil(micros / 1000) or 1e15) + keep_longer)
end

-- A call that may be sent again leaves a record of its sequence number and its rulings.
local sequence, record_life = ARGV[4], ARGV[5] ~= '' and ARGV[5]

local function has_run(record)
  return record_life and record and unpack_from('<d', record) >= unpack_from('<d', sequence)
end

