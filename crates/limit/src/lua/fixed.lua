-- The fixed window. State: count, time.
-- It also returns its parts, which an account is built from. `edges` is the rule, or an account's own.

local function make_fixed_window()
  local function window_around(edges, time)
    local from, to = edges.finish, edges.following
    if time < edges.start then
      from, to = edges.previous, edges.start
    elseif time < edges.finish then
      from, to = edges.start, edges.finish
    end
    local start = from + floor((time - from) / (to - from)) * (to - from)
    return start, start + (to - from)
  end

  local function is_queued(state, edges)
    return state[2] > now and state[2] == window_around(edges, state[2])
  end

  local function enter(state, edges)
    local start, finish = window_around(edges, now)
    if state[2] < start then
      state[1] = 0
    end
    state[2] = max(state[2], now)
    return finish
  end

  local function counts_from(state, edges)
    local start = window_around(edges, state[2])
    return is_queued(state, edges) and start or min(start, (window_around(edges, now)))
  end

  local function take_from_window(state, rule, edges, cost, max_wait)
    local start, finish = window_around(edges, state[2])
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

  local function apply_within(state, rule, edges, verb, amount, a)
    local refused, wait, mark = 0, 0, 0
    if verb == TAKE then
      refused, wait, mark = take_from_window(state, rule, edges, amount, a)
    elseif (verb == ADJUST or verb == CANCEL) and (amount < 0 or a == 0 or a >= counts_from(state, edges)) then
      state[1] = max(state[1] - amount, 0)
    elseif verb >= CHARGE then
      local _, finish = window_around(edges, state[2])
      local most = verb == CAPPED_CHARGE and 2 * rule.burst or math.huge
      if a >= finish and a == window_around(edges, a) then
        state[1], state[2] = min(amount, most), a
      elseif a >= counts_from(state, edges) then
        state[1] = state[1] + max(min(amount, most - state[1]), 0)
      end
    end
    local start, finish = window_around(edges, state[2])
    local queued = state[2] == start and start > now
    local remaining = queued and 0 or max(rule.burst - state[1], 0)
    return refused, remaining, wait, (queued or state[1] > 0) and finish - now or 0, mark, 0
  end

  local function apply(state, rule, verb, amount, a)
    local finish = enter(state, rule)
    if state[2] == now or state[1] == 0 and not is_queued(state, rule) then
      state[2] = finish - 1
    end
    return apply_within(state, rule, rule, verb, amount, a)
  end

  return apply, window_around, is_queued, enter, apply_within
end

