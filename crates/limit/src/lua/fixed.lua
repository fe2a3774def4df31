-- The fixed window. State: count, time.

local function make_fixed_window()
  local function window_around(rule, time)
    local from, to = rule.finish, rule.following
    if time < rule.start then
      from, to = rule.previous, rule.start
    elseif time < rule.finish then
      from, to = rule.start, rule.finish
    end
    local start = from + floor((time - from) / (to - from)) * (to - from)
    return start, start + (to - from)
  end

  local function take_from_window(state, rule, cost, max_wait)
    local start, finish = window_around(rule, state[2])
    local fits, wait = cost <= rule.burst - state[1], 0
    if not fits then
      wait = finish - now
    elseif state[2] == start and start > now then
      wait = start - now
    end
    if wait > max_wait then
      return 1, wait - max_wait, 0
    end
    if fits then
      state[1] = state[1] + cost
    else
      state[1], state[2] = cost, finish
    end
    return 0, wait, state[2]
  end

  return function(state, rule, verb, amount, a)
    if state[2] < window_around(rule, now) then
      state[1] = 0
    end
    state[2] = max(state[2], now)
    local refused, wait, mark = 0, 0, 0
    if verb == TAKE then
      refused, wait, mark = take_from_window(state, rule, amount, a)
    elseif (verb == ADJUST or verb == CANCEL) and (amount < 0 or a == 0 or a >= window_around(rule, state[2])) then
      state[1] = max(state[1] - amount, 0)
    elseif verb >= CHARGE then
      local start, finish = window_around(rule, state[2])
      local most = verb == CAPPED_CHARGE and 2 * rule.burst or math.huge
      if a >= finish and a == window_around(rule, a) then
        state[1], state[2] = min(amount, most), a
      elseif a >= start then
        state[1] = state[1] + max(min(amount, most - state[1]), 0)
      end
    end
    local start, finish = window_around(rule, state[2])
    local queued = state[2] == start and start > now
    local remaining = queued and 0 or max(rule.burst - state[1], 0)
    return refused, remaining, wait, (queued or state[1] > 0) and finish - now or 0, mark, 0
  end
end
