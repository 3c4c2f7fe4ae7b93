-- The webhooks that are owed.

local outbox = prefix .. 'outbox'

-- A job that is deleted meanwhile leaves its record under another key, for the webhook alone.
local function subject(id)
  return call('EXISTS', job(id)) == 1 and job(id) or job(id) .. ':owed'
end

-- The records of the jobs that are due, which are kept from other senders for `hold_ms`.
function api.take_deliveries(most, hold_ms)
  local records = {}
  for _, id in ipairs(call('ZRANGEBYSCORE', outbox, '-inf', now, 'LIMIT', 0, most)) do
    call('ZADD', outbox, now + hold_ms, id)
    table.insert(records, call('HGETALL', subject(id)))
  end
  return records
end

-- With `retry_ms`, it is owed still.
function api.note_delivery(id, delivery, outcome, retry_ms)
  if not call('ZSCORE', outbox, id) then return end
  call('HSET', subject(id), 'delivery', delivery)
  tally('webhook:' .. outcome)
  if retry_ms then return call('ZADD', outbox, now + retry_ms, id) end
  call('ZREM', outbox, id)
  if call('DEL', job(id) .. ':owed') == 0 then
    call('ZADD', prefix .. 'ended', field(id, 'finished_at'), id)
  end
end
