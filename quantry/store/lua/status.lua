-- A script of its own, for the commonest call: a job's record and, while it is queued, what each
-- live worker offers. One string is far quicker for the client to read than a hash's many.

local flat = redis.call('HGETALL', KEYS[1])
if not flat[1] then return nil end
local record, offers = {}, {}
for at = 1, #flat, 2 do record[flat[at]] = flat[at + 1] end
if record.status == 'queued' then
  local clock = redis.call('TIME')
  local now = clock[1] + clock[2] / 1e6
  for _, id in ipairs(redis.call('ZRANGEBYSCORE', KEYS[3], now, '+inf')) do
    table.insert(offers, cjson.decode(redis.call('HGET', KEYS[2], id)).devices)
  end
end
return cjson.encode({record, offers})
