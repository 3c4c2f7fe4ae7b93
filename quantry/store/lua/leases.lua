-- What workers and the reaper may do.

local MOST_INTERRUPTIONS = 3

local function interrupt(id, error)
  tally('interruptions')
  if call('HINCRBY', job(id), 'interruptions', 1) < MOST_INTERRUPTIONS then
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

function api.claim(worker, lease_ms, ...)
  local id, place = nil, math.huge
  for _, route in ipairs({...}) do
    local head = call('ZRANGE', prefix .. 'queued:' .. route, 0, 0, 'WITHSCORES')
    if head[1] and tonumber(head[2]) < place then id, place = head[1], tonumber(head[2]) end
  end
  if not id then return nil end
  -- By a count and not the clock, so that two turns never tie.
  call('ZADD', PROJECTS, call('HINCRBY', TALLIES, 'starts', 1), project)
  call('ZADD', leases, now + lease_ms, id)
  call('HINCRBY', job(id), 'attempt', 1)
  become(id, 'running', 'stage', 'start', 'worker', worker, 'started_at', now)
  return call('HGETALL', job(id))
end

api.reuse = held(function(id, digest) return reuse(id, {digest}) end)

api.heartbeat = held(function(id, lease_ms, stage, progress)
  call('ZADD', leases, now + lease_ms, id)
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

function api.reap(error)
  local expired = call('ZRANGEBYSCORE', leases, '-inf', now)
  for _, id in ipairs(expired) do interrupt(id, error) end
  return expired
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
