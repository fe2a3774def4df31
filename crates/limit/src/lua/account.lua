-- An account. State: count, time, when it was made, its own edge, this window, the one before, and lots of credits.

local function make_account()
  local _, window_around, is_queued, enter, apply_within = make_fixed_window()
  local MADE_AT, STARTS, WINDOW, PREVIOUS, LOTS, LOT, STARTS_KEPT = 3, 4, 5, 12, 19, 6, 400 * 86400 * SECOND
  -- Places within a window, and within a lot.
  local FIRST_END, END, SPENT, REFUNDED, BALANCE = 1, 2, 4, 5, 6
  local BOUGHT, WITHDRAWN, LOT_SPENT, LOT_REFUNDED, DOUBT = 1, 2, 3, 4, 5

  local function left_in(s, lot)
    return max(s[lot + BOUGHT] - s[lot + WITHDRAWN] - s[lot + LOT_SPENT] + s[lot + LOT_REFUNDED], 0)
  end

  local function credits(s)
    local sum = 0
    for lot = LOTS, #s, LOT do
      sum = sum + left_in(s, lot)
    end
    return sum
  end

  local function draw(s, tokens)
    local paid = 0
    for lot = LOTS, #s, LOT do
      local part = min(left_in(s, lot), tokens - paid)
      s[lot + LOT_SPENT], paid = s[lot + LOT_SPENT] + part, paid + part
    end
    return paid
  end

  local function spend(s, window, tokens)
    local paid = draw(s, tokens)
    s[window + SPENT] = s[window + SPENT] + paid
    return tokens - paid
  end

  local function cover_overdrafts(s)
    for lot = LOTS, #s, LOT do
      local over = s[lot + WITHDRAWN] + s[lot + LOT_SPENT] - s[lot + BOUGHT] - s[lot + LOT_REFUNDED]
      s[lot + LOT_REFUNDED] = s[lot + LOT_REFUNDED] + draw(s, max(over, 0))
    end
  end

  local function refund_credits(s, window, tokens)
    local part, in_use = max(min(tokens, s[window + SPENT] - s[window + REFUNDED]), 0), LOTS
    while in_use + LOT < #s and left_in(s, in_use) == 0 do
      in_use = in_use + LOT
    end
    local rest = part
    for step = LOTS, #s, LOT do
      local lot = step <= in_use and in_use + LOTS - step or step
      local back = max(min(rest, s[lot + LOT_SPENT] - s[lot + LOT_REFUNDED]), 0)
      s[lot + LOT_REFUNDED], rest = s[lot + LOT_REFUNDED] + back, rest - back
    end
    s[window + REFUNDED] = s[window + REFUNDED] + part
    return tokens - part
  end

  local function raise(s, to, known, from, first, last)
    for i = first, last do
      s[to + i] = max(s[to + i], known[from + i])
    end
  end

  local function merge(s, known)
    if known[WINDOW] > s[WINDOW] or s[WINDOW + END] == 0 then
      for i = WINDOW, LOTS - 1 do
        s[i] = known[i]
      end
    end
    if known[WINDOW] == s[WINDOW] and known[WINDOW + SPENT] > s[WINDOW + SPENT] then
      s[1] = max(s[1] - max(known[WINDOW + BALANCE] - s[WINDOW + BALANCE], 0), 0)
      s[WINDOW + BALANCE] = known[WINDOW + BALANCE]
    end
    s[STARTS] = s[STARTS] < 0 and known[STARTS] or s[STARTS]
    for to = WINDOW, PREVIOUS, PREVIOUS - WINDOW do
      for from = WINDOW, PREVIOUS, PREVIOUS - WINDOW do
        if s[to] == known[from] then
          raise(s, to, known, from, SPENT, REFUNDED)
        end
      end
    end
    local to = LOTS
    for from = LOTS, #known, LOT do
      while s[to] and s[to] < known[from] do
        to = to + LOT
      end
      if s[to] == known[from] then
        raise(s, to, known, from, BOUGHT, LOT_REFUNDED)
        s[to + DOUBT] = min(s[to + DOUBT], known[from + DOUBT])
      else
        for i = 0, LOT - 1 do
          table.insert(s, to + i, known[from + i])
        end
      end
    end
  end

  local function roll(s, rule)
    if rule.keeps_edge then
      s[STARTS] = rule.edge
    end
    if s[WINDOW + END] > 0 and (s[STARTS] == rule.edge or now >= s[WINDOW + END]) then
      s[WINDOW + END] = select(2, window_around(rule, s[WINDOW + FIRST_END] - 1))
    end
    local ended = s[WINDOW + END]
    if now >= ended then
      local start, finish = window_around(rule, now)
      local opened = { max(start, ended), finish, finish, rule.edge >= 0 and 1 or 0, 0, 0, 0 }
      for i = 0, BALANCE do
        s[PREVIOUS + i], s[WINDOW + i] = s[WINDOW + i], opened[i + 1]
      end
      s[PREVIOUS + BALANCE] = s[2] < ended and s[1] or rule.burst
    end
    local start, finish = s[WINDOW], s[WINDOW + END]
    local following = select(2, window_around(rule, finish))
    local edges = { previous = start - 1, start = start, finish = finish, following = following }
    enter(s, edges)
    while s[LOTS] and s[LOTS] <= now do
      for _ = 1, LOT do
        table.remove(s, LOTS)
      end
    end
    return edges
  end

  local function charge(s, rule, tokens, is_capped, left)
    local paid = min(tokens, left)
    local debt = spend(s, WINDOW, tokens - paid)
    s[1] = s[1] + paid
    debt = is_capped and max(min(debt, 2 * rule.burst - s[1]), 0) or debt
    s[1], s[WINDOW + BALANCE] = s[1] + debt, s[WINDOW + BALANCE] - debt
  end

  local function charge_previous(s, rule, tokens, mark)
    if mark >= s[PREVIOUS] then
      local paid = max(min(tokens, rule.burst - s[PREVIOUS + BALANCE]), 0)
      local unpaid = spend(s, PREVIOUS, tokens - paid)
      s[PREVIOUS + BALANCE] = s[PREVIOUS + BALANCE] + (paid + unpaid)
    end
  end

  -- Returns the verb and the amount that are left to do.
  local function refund(s, tokens, mark)
    if mark >= s[WINDOW + END] then
      return ADJUST, tokens
    elseif mark == 0 or mark >= s[WINDOW] then
      local owed = min(tokens, -s[WINDOW + BALANCE])
      s[WINDOW + BALANCE] = s[WINDOW + BALANCE] + owed
      return ADJUST, owed + refund_credits(s, WINDOW, tokens - owed)
    elseif mark >= s[PREVIOUS] then
      s[PREVIOUS + BALANCE] = max(s[PREVIOUS + BALANCE] - refund_credits(s, PREVIOUS, tokens), 0)
    end
    return PEEK, 0
  end

  local function apply(s, rule, verb, amount, a)
    if verb == RESTORE and rule.known then
      merge(s, rule.known)
    end
    local edges = roll(s, rule)
    if verb == RESTORE then
      cover_overdrafts(s)
    elseif verb ~= PEEK and s[WINDOW + BALANCE] < 0 then
      local debt = max(min(-s[WINDOW + BALANCE], s[1] - rule.burst), 0)
      local unpaid = spend(s, WINDOW, debt)
      s[1], s[WINDOW + BALANCE] = s[1] - (debt - unpaid), 0 - unpaid
    end
    local queued = is_queued(s, edges)
    local left, rest, outcome = queued and 0 or max(rule.burst - s[1], 0), PEEK, nil
    if verb == TAKE and amount > left and amount - left <= credits(s) then
      spend(s, WINDOW, amount - left)
      s[1], outcome = s[1] + left, { 0, 0, max(now, s[WINDOW]) }
    elseif verb == TAKE and amount == 0 and credits(s) > 0 then
      outcome = { 0, 0, max(now, s[WINDOW]) }
    elseif verb == TAKE and (amount > rule.burst or rule.burst == 0) then
      outcome = { 1, NEVER, 0 }
    elseif verb == ADJUST and amount < 0 and a > 0 and a < s[WINDOW] then
      charge_previous(s, rule, -amount, a)
    elseif verb == ADJUST and amount < 0 then
      charge(s, rule, -amount, false, left)
    elseif (verb == CHARGE or verb == CAPPED_CHARGE) and a < s[WINDOW] then
      charge_previous(s, rule, amount, a)
    elseif (verb == CHARGE or verb == CAPPED_CHARGE) and a < s[WINDOW + END] then
      charge(s, rule, amount, verb == CAPPED_CHARGE, left)
    elseif verb == ADJUST or verb == CANCEL then
      rest, amount = refund(s, amount, a)
    elseif verb == RESET then
      s[1], s[2], s[WINDOW + BALANCE] = 0, now, 0
    elseif verb == RESTORE then
      if a == s[WINDOW] and not queued then
        s[1] = max(s[1], amount - (s[WINDOW + SPENT] - s[WINDOW + REFUNDED]))
      end
    else
      rest = verb
    end
    local refused, remaining, wait, reset, mark = apply_within(s, rule, edges, rest, amount, a)
    if outcome then
      refused, wait, mark = outcome[1], outcome[2], outcome[3]
    end
    return refused, remaining + credits(s), wait, reset, mark, 0
  end

  -- A count followed by what `value` holds, or by a new account.
  local function extend(count, has_count, value)
    local s = { count[1], count[2], now, -1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0 }
    if value and #value >= 8 * (LOTS - 3) and (#value - 8 * (LOTS - 3)) % (8 * LOT) == 0 then
      s = { count[1], count[2], unpack_from('<' .. string.rep('d', #value / 8), value) }
      s[#s], s[MADE_AT] = nil, has_count and s[MADE_AT] or now
    end
    return s
  end

  local function life(s, rule, is_known)
    if not is_known and s[1] == 0 and not s[LOTS] then
      return 0
    end
    local after_window = s[STARTS] >= 0 and STARTS_KEPT or rule.period
    return max(max(s[WINDOW + END], s[2]) + after_window, s[LOTS] and s[#s - LOT + 1] or 0) - now
  end

  return { apply = apply, extend = extend, life = life }
end

