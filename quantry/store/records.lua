-- Every change to a record, each one atomic. ARGV is a function's name, the project's key prefix,
-- and then that function's arguments.
--
-- Under the prefix:
--   job:ID              hash of the job's fields      jobs           index, by sequence number
--   job:ID:events       stream                        queued:ROUTE   ids, oldest first
--   job:ID:report       JSON                          leases         running ids, by expiry
--   KIND:ID             JSON of an upload             KINDs          index, by sequence number
--   KIND:ID:jobs        unfinished jobs that name it  blob:SHA256    uploads with those bytes

local MOST_INTERRUPTIONS = 3
local MOST_EVENTS = 1000
local IDEMPOTENCY_SECONDS = 24 * 3600

local prefix = ARGV[2]
local call = redis.call
local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local leases = prefix .. 'leases'

local function job(id) return prefix .. 'job:' .. id end
local function field(id, name) return call('HGET', job(id), name) end
local function queue(id) return prefix .. 'queued:' .. field(id, 'route') end

-- Set some fields, and tell whoever follows the job.
local function update(id, ...)
  call('HSET', job(id), ...)
  local state = call('HMGET', job(id), 'status', 'progress', 'stage')
  call('XADD', job(id) .. ':events', 'MAXLEN', '~', MOST_EVENTS, '*',
    'status', state[1], 'progress', state[2], 'stage', state[3])
end

-- A job keeps its place in the queue however often it returns there.
local function enqueue(id)
  call('ZREM', leases, id)
  call('ZADD', queue(id), call('ZSCORE', prefix .. 'jobs', id), id)
  update(id, 'status', 'queued', 'progress', 0, 'stage', '', 'worker', '')
end

local function conclude(id, status, ...)
  call('ZREM', leases, id)
  call('ZREM', queue(id), id)
  for _, upload in ipairs(cjson.decode(field(id, 'uploads'))) do
    call('SREM', prefix .. upload .. ':jobs', id)
  end
  update(id, 'status', status, 'stage', '', 'finished_at', now, ...)
end

local function interrupt(id, error)
  if call('HINCRBY', job(id), 'interruptions', 1) < MOST_INTERRUPTIONS then
    enqueue(id)
  else
    conclude(id, 'failed', 'error', error)
  end
end

local function unfinished(status) return status == 'queued' or status == 'running' end

-- What only the running attempt may do: a frozen worker's late word is refused.
local function held(action)
  return function(id, attempt, ...)
    if field(id, 'status') ~= 'running' or field(id, 'attempt') ~= attempt then return 0 end
    action(id, ...)
    return 1
  end
end

local api = {}

function api.submit(id, request, devices, route, uploads, idempotency_key, projects, project)
  local memo = prefix .. 'idempotency:' .. idempotency_key
  local earlier = idempotency_key ~= '' and call('GET', memo)
  if earlier and field(earlier, 'request') then
    return {field(earlier, 'request') == request and 'repeated' or 'mismatch', earlier}
  end
  local needed = cjson.decode(uploads)
  for _, upload in ipairs(needed) do
    if call('EXISTS', prefix .. upload) == 0 then return {'missing', upload} end
  end
  for _, upload in ipairs(needed) do call('SADD', prefix .. upload .. ':jobs', id) end
  if idempotency_key ~= '' then call('SET', memo, id, 'EX', IDEMPOTENCY_SECONDS) end
  call('HSET', job(id), 'version', 1, 'id', id, 'request', request, 'devices', devices,
    'route', route, 'uploads', uploads, 'attempt', 0, 'created_at', now)
  call('ZADD', prefix .. 'jobs', call('INCR', prefix .. 'sequence'), id)
  call('ZADD', projects, 'NX', 0, project)
  enqueue(id)
  return {'created', id}
end

function api.cancel(id)
  if unfinished(field(id, 'status')) then conclude(id, 'canceled') end
end

function api.delete_job(id)
  local status = field(id, 'status')
  if status and not unfinished(status) then
    call('DEL', job(id), job(id) .. ':events', job(id) .. ':report')
    call('ZREM', prefix .. 'jobs', id)
  end
  return status
end

function api.claim(worker, lease_ms, projects, project, ...)
  local id, place = nil, math.huge
  for _, route in ipairs({...}) do
    local head = call('ZRANGE', prefix .. 'queued:' .. route, 0, 0, 'WITHSCORES')
    if head[1] and tonumber(head[2]) < place then id, place = head[1], tonumber(head[2]) end
  end
  if not id then return nil end
  call('ZREM', queue(id), id)
  call('ZADD', projects, now, project)
  call('ZADD', leases, now + lease_ms, id)
  call('HINCRBY', job(id), 'attempt', 1)
  update(id, 'status', 'running', 'stage', 'start', 'worker', worker, 'started_at', now)
  return call('HGETALL', job(id))
end

api.heartbeat = held(function(id, lease_ms, stage, progress)
  call('ZADD', leases, now + lease_ms, id)
  if stage ~= field(id, 'stage') or progress ~= field(id, 'progress') then
    update(id, 'stage', stage, 'progress', progress)
  end
end)

local succeed = held(function(id, result, report)
  call('SET', job(id) .. ':report', report)
  conclude(id, 'succeeded', 'progress', 1, 'result', result)
end)

-- A worker that missed the answer asks again, and must not take its own result for another's.
function api.succeed(id, attempt, ...)
  if field(id, 'status') == 'succeeded' and field(id, 'attempt') == attempt then return 1 end
  return succeed(id, attempt, ...)
end

api.fail = held(function(id, error) conclude(id, 'failed', 'error', error) end)

api.interrupt = held(interrupt)

function api.hand_back(worker)
  for _, id in ipairs(call('ZRANGE', leases, 0, -1)) do
    if field(id, 'worker') == worker then enqueue(id) end
  end
end

function api.reap(error)
  local expired = call('ZRANGEBYSCORE', leases, '-inf', now)
  for _, id in ipairs(expired) do interrupt(id, error) end
  return expired
end

function api.add_upload(kind, id, sha256, record)
  if call('SET', prefix .. kind .. ':' .. id, record, 'NX') then
    call('ZADD', prefix .. kind .. 's', call('INCR', prefix .. 'sequence'), id)
    call('SADD', prefix .. 'blob:' .. sha256, id)
  end
  return call('GET', prefix .. kind .. ':' .. id)
end

function api.delete_upload(kind, id, sha256)
  local user = call('SRANDMEMBER', prefix .. kind .. ':' .. id .. ':jobs')
  if user then return {'in_use', user} end
  call('DEL', prefix .. kind .. ':' .. id)
  call('ZREM', prefix .. kind .. 's', id)
  call('SREM', prefix .. 'blob:' .. sha256, id)
  return {call('EXISTS', prefix .. 'blob:' .. sha256) == 1 and 'shared' or 'last', id}
end

return api[ARGV[1]](unpack(ARGV, 3))
