-- Buckets that warm up or are shared fairly: the twin of adaptive.rs, warmth.rs and shares.rs.
-- State: the level's three numbers, those named below, then each tenant and its lead, the largest first.

local function make_adaptive()
  local AT, DEGREE, BUSY_UNTIL, LAST_TENANT, SHARED_UNTIL, LEADS = 4, 5, 6, 7, 8, 9
  local CREDIT, COLD_SLACK, MAX_LEADS = 10, 50000, 128

  local function numbers(rule, degree, cost)
    if degree >= 1 then
      return rule
    end
    local least = floor(COLD_SLACK * rule.tokens / 3 / rule.period) + 1
    local burst = rule.kind == SHAPER and rule.burst or min(max(floor(degree * rule.burst), least, cost), rule.burst)
    return {
      kind = rule.kind, tokens = rule.tokens * (1 + 2 * degree) / 3, period = rule.period, burst = burst, step = 1,
      anchor = -1, capacity = rule.kind == SHAPER and 0 or burst,
    }
  end

  local function drain(state, left)
    local each, last = 0, #state
    while last > LEADS do
      local count = (last - LEADS + 1) / 2
      local needed = (state[last] - each) * count
      if needed > left then
        each = each + left / count
        break
      end
      left, each = left - needed, state[last]
      state[last], state[last - 1], last = nil, nil, last - 2
    end
    for i = LEADS + 1, each > 0 and last or 0, 2 do
      state[i] = state[i] - each
    end
  end

  local function find(state, tenant)
    for i = LEADS, #state, 2 do
      if state[i] == tenant then
        return i
      end
    end
  end

  local function spend(state, tenant, lead)
    if tenant == 0 or lead == 0 then
      return
    end
    local known = find(state, tenant)
    if known then
      lead = table.remove(state, known + 1) + lead
      table.remove(state, known)
    end
    if lead > 0 then
      local i = #state + 1
      while i > LEADS and state[i - 1] < lead do
        state[i], state[i + 1], i = state[i - 2], state[i - 1], i - 2
      end
      state[i], state[i + 1] = tenant, lead
      state[LEADS + 2 * MAX_LEADS + 1], state[LEADS + 2 * MAX_LEADS] = nil, nil
    end
  end

  local function judge(state, tenant, rule, reserve, spare)
    if tenant ~= state[LAST_TENANT] and state[LAST_TENANT] ~= 0 then
      state[SHARED_UNTIL] = now + max(rule.period, 60 * SECOND)
    end
    state[LAST_TENANT] = tenant
    local known = find(state, tenant)
    local excess = known and state[known + 1] - reserve / 4 or 0
    if excess > 0 and now < state[SHARED_UNTIL] and spare < 2 * reserve then
      return ceil(excess * ((#state - LEADS + 1) / 2) * rule.period / rule.tokens)
    end
    spend(state, tenant, -max(excess, 0))
  end

  return function(state, rule, verb, amount, a, b)
    local elapsed, warm_up, degree = max(now - state[AT], 0), rule.warm_up, 1
    if warm_up > 0 then
      local busy = max(min(state[BUSY_UNTIL] - state[AT], elapsed), 0)
      degree = max(min(state[DEGREE] + busy / warm_up, 1) - (elapsed - busy) / warm_up, 0)
    end
    state[AT], state[DEGREE] = state[AT] + elapsed, degree
    local current = numbers(rule, degree, verb == TAKE and amount or 0)

    local _, _, _, full_in = bucket(state, current, PEEK)
    local level, a_second = state[1] + state[2], current.tokens * max(SECOND / rule.period, 1)
    local reserve = max(min(current.burst, a_second) / 5, 0.4 * min(max(current.burst, 1), 10))
    drain(state, elapsed * current.tokens / rule.period * (0.5 + 0.5 * max(level, 0) / reserve))
    local turn = verb == TAKE and rule.tenant > 0 and judge(state, rule.tenant, current, reserve, level - amount)
    if turn then
      return 1, 0, max(turn, time_until(state, current, amount)), full_in, 0, 0
    end

    local refused, remaining, wait, reset, mark, leased = bucket(state, current, verb, amount, a, b)
    local spent = (verb == TAKE and refused == 0 or verb >= CHARGE) and amount
      or (verb == ADJUST or verb == CANCEL) and -amount or 0
    if spent > 0 and warm_up > 0 then
      local credit = CREDIT * spent * rule.period / rule.tokens
      local furthest = now + min(max(credit, SECOND), warm_up / 4)
      state[BUSY_UNTIL] = max(min(max(state[BUSY_UNTIL], now) + credit, furthest), state[BUSY_UNTIL])
    end
    if verb ~= CAPPED_CHARGE then
      spend(state, rule.tenant, spent)
    end
    return refused, remaining, wait, reset, mark, leased
  end
end
