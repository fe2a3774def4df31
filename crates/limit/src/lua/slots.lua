-- Work in progress, in a sorted set. A slot's score is the end of its lease. A node with work queued keeps
-- one ticket there, scored by minus the arrival of its oldest, so that a freed slot goes to whoever came first.

local function make_slots()
  local TICKET_LIFE = 100000

  local function hold(key, rule, slot)
    call('ZADD', key, text(now + rule.lease), pack('<d', slot))
    call('PEXPIRE', key, expiry(rule.lease))
  end

  local function tickets_ahead(key, node, arrival)
    local tickets, ahead = call('ZRANGEBYSCORE', key, '-inf', 0, 'WITHSCORES'), 0
    for i = 1, #tickets, 2 do
      local owner, expires = unpack_from('<dd', tickets[i])
      if owner == node or expires <= now then
        call('ZREM', key, tickets[i])
      elseif -tonumber(tickets[i + 1]) < arrival then
        ahead = ahead + 1
      end
    end
    return ahead
  end

  return function(key, rule, verb, slot, waited, node)
    call('ZREMRANGEBYSCORE', key, 1, text(now))
    local refused = 0
    if verb == ENTER then
      local ahead = waited >= 0 and tickets_ahead(key, node, now - waited) or 0
      if call('ZCOUNT', key, 1, '+inf') + ahead < rule.burst then
        hold(key, rule, slot)
      else
        refused = 1
        if waited >= 0 then
          call('ZADD', key, text(waited - now), pack('<dd', node, now + TICKET_LIFE))
          call('PEXPIRE', key, expiry(rule.lease))
        end
      end
    elseif verb == RENEW then
      hold(key, rule, slot)
    elseif verb == LEAVE then
      call('ZREM', key, pack('<d', slot))
    elseif verb == RESET then
      call('DEL', key)
    end
    return refused, max(rule.burst - call('ZCOUNT', key, 1, '+inf'), 0), refused * NEVER, 0, 0, 0
  end
end
