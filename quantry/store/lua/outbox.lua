-- The webhooks that are owed.

local outbox = prefix .. 'outbox'

-- Those that are due, kept from other senders for `hold_ms`.
function api.take_deliveries(most, hold_ms)
  local due = call('ZRANGEBYSCORE', outbox, '-inf', now, 'LIMIT', 0, most)
  for _, id in ipairs(due) do call('ZADD', outbox, now + hold_ms, id) end
  return due
end

-- With `retry_ms`, it is owed still.
function api.note_delivery(id, delivery, outcome, retry_ms)
  if not call('ZSCORE', outbox, id) then return end
  call('HSET', job(id), 'delivery', delivery)
  tally('webhook:' .. outcome)
  if retry_ms then
    call('ZADD', outbox, now + retry_ms, id)
  else
    call('ZREM', outbox, id)
    call('ZADD', prefix .. 'ended', field(id, 'finished_at'), id)
  end
end
