-- What workers and the reaper may do.

-- Counted by cause, with more allowed for those that are seldom the job's own fault.
-- The numbers are judgements, not tuned: a model that crashes its runtime must fail soon.
local MOST_INTERRUPTIONS = {engine_killed = 5, worker_lost = 10, other = 3}

local function interrupt(id, error)
  tally('interruptions')
  local cause = cjson.decode(error).code
  local most = MOST_INTERRUPTIONS[cause] or MOST_INTERRUPTIONS.other
  if call('HINCRBY', job(id), 'interruptions:' .. cause, 1) < most then
    enqueue(id)
  else
    conclude(id, 'failed', 'error', error)
  end
end

-- What only the running attempt may do: a frozen worker's late word is refused.
local function held(action)
  return function(id, attempt, ...)
    if field(id, 'status') ~= 'running' or field(id, 'attempt') ~= attempt then return 0 end
    return action(id, ...) == false and 0 or 1
  end
end

-- The worker has all the devices of the first `own` routes. Of the others it may lead those jobs
-- that can call devices elsewhere.
function api.claim(worker, lease_ms, own, ...)
  local id, place = nil, math.huge
  for at, route in ipairs({...}) do
    local whole = at <= tonumber(own)
    local head = call('ZRANGE', prefix .. 'queued:' .. route, 0, whole and 0 or 99, 'WITHSCORES')
    for row = 1, #head, 2 do
      local kind = field(head[row], 'kind')
      if (whole or kind == 'quantize' or kind == 'compare') and tonumber(head[row + 1]) < place then
        id, place = head[row], tonumber(head[row + 1])
      end
    end
  end
  if not id then return nil end
  -- By a count and not the clock, so that two turns never tie.
  call('ZADD', PROJECTS, call('HINCRBY', TALLIES, 'starts', 1), project)
  call('ZADD', leases, now + lease_ms, id)
  call('HINCRBY', job(id), 'attempt', 1)
  become(id, 'running', 'stage', 'start', 'worker', worker, 'started_at', now)
  return call('HGETALL', job(id))
end

api.reuse = held(function(id, ...) return reuse(id, {...}) end)

api.heartbeat = held(function(id, lease_ms, stage, progress)
  call('ZADD', leases, now + lease_ms, id)
  call('HDEL', job(id), 'overdue')
  if stage ~= field(id, 'stage') or progress ~= field(id, 'progress') then
    update(id, 'stage', stage, 'progress', progress)
  end
end)

local publish = held(function(id, digest, result, report)
  call('SET', job(id) .. ':report', report)
  succeed(id, id, digest, result, attempt_folder(id))
  tally('runs:' .. field(id, 'kind'))
  tally('run_ms:' .. field(id, 'kind'), now - field(id, 'started_at'))
end)

-- A worker that missed the answer asks again, and must not take its own result for another's.
function api.succeed(id, attempt, ...)
  if field(id, 'origin') == id and field(id, 'attempt') == attempt then return 1 end
  return publish(id, attempt, ...)
end

api.fail = held(function(id, error) conclude(id, 'failed', 'error', error) end)

api.interrupt = held(interrupt)

function api.hand_back(worker)
  for _, id in ipairs(call('ZRANGE', leases, 0, -1)) do
    if field(id, 'worker') == worker then enqueue(id) end
  end
end

-- An overdue lease gets one grace, because it may be Redis that was down or frozen.
function api.reap(error, grace_ms)
  local lost = {}
  for _, id in ipairs(call('ZRANGEBYSCORE', leases, '-inf', now)) do
    if field(id, 'overdue') == field(id, 'attempt') then
      interrupt(id, error)
      table.insert(lost, id)
    else
      call('HSET', job(id), 'overdue', field(id, 'attempt'))
      call('ZADD', leases, now + grace_ms, id)
    end
  end
  return lost
end

-- For each route: how many are queued, how many run, and the ms since the first was submitted.
function api.depths(...)
  local running, depths = {}, {}
  for _, id in ipairs(call('ZRANGE', leases, 0, -1)) do
    local route = field(id, 'route')
    running[route] = (running[route] or 0) + 1
  end
  for _, route in ipairs({...}) do
    local waiting = prefix .. 'queued:' .. route
    local first = call('ZRANGE', waiting, 0, 0)[1]
    local waited = first and now - field(first, 'created_at') or 0
    table.insert(depths, {call('ZCARD', waiting), running[route] or 0, waited})
  end
  return depths
end
