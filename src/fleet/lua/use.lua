-- Adds a batch to a shard's rows, once however often it is sent, and only if the writer's batch before it is in.
-- KEYS: the totals, and the notes on rows and writers.
-- ARGV: the writer, its last sequence number, this one or 0, until when to keep the shard and the time in
-- milliseconds, and then for each row its key, tokens, numbers and details.
-- Returns 'behind' and the writer's last sequence number, or else 'done' or 'damaged' and each row's total and numbers.
local MOST, MOST_DETAILS, OTHER = 9007199254740991, 100, '%28other%29'
local FIELDS = '^(%d+) (%d+) (%d+) (%d+) (%S+) (%d+) (%S+) (%d+) (%S+) (.*)$'
local NOTHING = '0 0 0 0 0 0 0 0 0 '
local totals, notes = KEYS[1], KEYS[2]
local writer, after, sequence = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])

local function sum(one, other)
  return string.format('%.0f', math.max(math.min(one + other, MOST), -MOST))
end

local function add_numbers(known, change)
  local row, later = { string.match(known, FIELDS) }, { string.match(change, FIELDS) }
  for i = 1, 4 do
    if tonumber(later[i]) > tonumber(row[i]) then row[i] = later[i] end
  end
  row[5] = sum(row[5], later[5])
  for hour = 6, 8, 2 do
    if later[hour] == row[hour] then
      row[hour + 1] = sum(row[hour + 1], later[hour + 1])
    elseif tonumber(later[hour]) > tonumber(row[hour]) then
      row[hour], row[hour + 1] = later[hour], later[hour + 1]
    end
  end
  if later[10] ~= '' then row[10] = later[10] end
  return table.concat(row, ' ')
end

local function add_details(known, change)
  local values, tokens = {}, {}
  for value, used in string.gmatch(known .. change, '(%S*)=(%S+)') do
    local name = (tokens[value] or #values < MOST_DETAILS) and value or OTHER
    if not tokens[name] then values[#values + 1] = name end
    tokens[name] = sum(tokens[name] or 0, used)
  end
  for i, value in ipairs(values) do values[i] = value .. '=' .. tokens[value] .. ' ' end
  return table.concat(values)
end

-- A node with a shorter `keep` must not shorten the shard's life.
local known_end = tonumber(redis.call('HGET', notes, '!until')) or 0
local ends = math.max(tonumber(ARGV[4]), known_end)
local life = string.format('%.0f', ends - ARGV[5])
-- Redis may have evicted one hash without the other.
local has_totals, has_notes = redis.call('PEXPIRE', totals, life) == 1, redis.call('PEXPIRE', notes, life) == 1
if has_notes and not has_totals then
  redis.call('DEL', notes)
  known_end = 0
elseif has_totals and not has_notes then
  redis.call('HSET', notes, '!damaged', 1)
end
local is_damaged = redis.call('HGET', notes, '!damaged')
local recorded = tonumber(redis.call('HGET', notes, writer)) or (is_damaged and after or 0)
if recorded < after then return { 'behind', string.format('%.0f', recorded) } end

local reply, new_totals, new_notes = { is_damaged and 'damaged' or 'done' }, {}, {}
local function set(changes, field, value)
  changes[#changes + 1] = field
  changes[#changes + 1] = value
end
for i = 6, #ARGV, 4 do
  local key, change = ARGV[i], ARGV[i + 2]
  local used, known = redis.call('HGET', totals, key), redis.call('HGET', notes, '=' .. key)
  local numbers = known or used and '0 0 0 0 ' .. used .. ' 0 0 0 0 ' or NOTHING
  if sequence > recorded then
    used = sum(used or 0, ARGV[i + 1])
    set(new_totals, key, used)
    if numbers == NOTHING then
      numbers = change
    elseif numbers ~= change or not string.find(change, '^%d+ %d+ %d+ %d+ 0 0 0 0 0 ') then
      numbers = add_numbers(numbers, change)
    end
    if numbers ~= known then set(new_notes, '=' .. key, numbers) end
    if ARGV[i + 3] ~= '' then
      set(new_notes, '/' .. key, add_details(redis.call('HGET', notes, '/' .. key) or '', ARGV[i + 3]))
    end
  end
  set(reply, used or '0', numbers)
end
if sequence > recorded then
  redis.call('HSET', totals, unpack(new_totals))
  set(new_notes, writer, ARGV[3])
end
if ends > known_end and (has_totals or #new_notes > 0) then set(new_notes, '!until', string.format('%.0f', ends)) end
if #new_notes > 0 then redis.call('HSET', notes, unpack(new_notes)) end
if not (has_totals and has_notes) then
  redis.call('PEXPIRE', totals, life)
  redis.call('PEXPIRE', notes, life)
end
return reply
