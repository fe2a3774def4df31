-- The sliding window. State: time, count, time, count and so on, oldest first.

local function make_sliding_window()
  local EXACT_ENTRIES, SLICES, MAX_ENTRIES = 16, 10, 64

  -- Drops the entries that are too old or empty, and returns the total of the rest.
  local function compact(log, rule)
    local kept, total = 0, 0
    for i = 1, #log, 2 do
      if log[i] > now - rule.period and log[i + 1] > 0 then
        total = total + log[i + 1]
        log[kept + 1], log[kept + 2] = log[i], log[i + 1]
        kept = kept + 2
      end
    end
    for i = #log, kept + 1, -1 do
      log[i] = nil
    end
    return total
  end

  local function merges(log, rule, one, other)
    local slice = rule.period / SLICES
    return #log >= 2 * EXACT_ENTRIES and floor(one / slice) == floor(other / slice)
  end

  local function record(log, rule, count, at)
    local size = #log
    local last = log[size - 1]
    at = max(last or at, at)
    if count == 0 then
      return at
    end
    if last == at or size >= 2 * MAX_ENTRIES or merges(log, rule, last, at) then
      log[size - 1], log[size] = at, log[size] + count
    else
      log[size + 1], log[size + 2] = at, count
    end
    return at
  end

  local function insert(log, rule, count, at)
    local i = 1
    while log[i] and log[i] < at do
      i = i + 2
    end
    if not log[i] then
      record(log, rule, count, at)
    elseif log[i] == at or #log >= 2 * MAX_ENTRIES or merges(log, rule, log[i], at) then
      log[i + 1] = log[i + 1] + count
    elseif i > 1 and merges(log, rule, log[i - 2], at) then
      log[i - 2], log[i - 1] = at, log[i - 1] + count
    else
      table.insert(log, i, count)
      table.insert(log, i, at)
    end
  end

  local function forgive(log, tokens, mark)
    for i = 1, #log, 2 do
      if log[i] >= mark then
        local part = min(log[i + 1], tokens)
        log[i + 1], tokens = log[i + 1] - part, tokens - part
      end
    end
  end

  local function take_from_log(log, rule, total, cost, max_wait)
    local ready = now
    for i = 1, #log, 2 do
      if cost <= rule.burst - total then
        break
      end
      total, ready = total - log[i + 1], log[i] + rule.period
    end
    local wait = ready - now
    if wait > max_wait then
      return 1, wait - max_wait, 0
    end
    return 0, wait, record(log, rule, cost, ready)
  end

  return function(log, rule, verb, amount, a)
    local total = compact(log, rule)
    local refused, wait, mark = 0, 0, 0
    if verb == TAKE then
      refused, wait, mark = take_from_log(log, rule, total, amount, a)
    elseif verb == ADJUST and amount < 0 then
      record(log, rule, -amount, now)
    elseif (verb == ADJUST or verb == CANCEL) and (a == 0 or a > now - rule.period) then
      forgive(log, amount, a)
    elseif verb >= CHARGE and a > now - rule.period then
      amount = verb == CAPPED_CHARGE and min(amount, 2 * rule.burst - total) or amount
      if amount > 0 then
        insert(log, rule, amount, a)
      end
    end
    local remaining = max(rule.burst - compact(log, rule), 0)
    return refused, remaining, wait, #log > 0 and log[#log - 1] + rule.period - now or 0, mark, 0
  end
end
