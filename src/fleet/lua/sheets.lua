-- Merges entries into a limit's index of sheets. An entry is its end and two numbers, and the highest of each stands.
-- KEYS: the index. ARGV: the time in microseconds, and then fields and entries.
-- Returns the fields and entries that it held before.
local now, reply, entries, last_end = tonumber(ARGV[1]), {}, {}, 0
local function numbers(entry)
  local ends, first, second = string.match(entry or '', '^(%d+) (%d+) (%d+)')
  return tonumber(ends) or 0, tonumber(first) or 0, tonumber(second) or 0
end

local cursor = '0'
repeat
  local step = redis.call('HSCAN', KEYS[1], cursor, 'COUNT', 1000)
  cursor = step[1]
  for i = 1, #step[2], 2 do entries[step[2][i]] = step[2][i + 1] end
until cursor == '0'
for field, entry in pairs(entries) do
  local ends = numbers(entry)
  if ends > now then
    reply[#reply + 1] = field
    reply[#reply + 1] = entry
    last_end = math.max(last_end, ends)
  else
    redis.call('HDEL', KEYS[1], field)
    entries[field] = nil
  end
end

for i = 2, #ARGV, 2 do
  local known, given = { numbers(entries[ARGV[i]]) }, { numbers(ARGV[i + 1]) }
  for position = 1, 3 do known[position] = math.max(known[position], given[position]) end
  redis.call('HSET', KEYS[1], ARGV[i], string.format('%.0f %.0f %.0f', unpack(known)))
  last_end = math.max(last_end, known[1])
end
if last_end > now then redis.call('PEXPIRE', KEYS[1], string.format('%.0f', (last_end - now) / 1000 + 1000)) end
return reply
