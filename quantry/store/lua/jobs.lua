-- What a job's owner may do.

-- Both are judgements, not tuned. A key must outlast a pipeline's retries, and a scan must be short,
-- because Redis serves nobody else during a script.
local IDEMPOTENCY_SECONDS = 24 * 3600
local MOST_SCANNED = 2000

local SHORTEST_ID = 6

function api.submit(description)
  local new = cjson.decode(description)
  local id, memo = new.id, prefix .. 'idempotency:' .. new.idempotency_key
  local earlier = new.idempotency_key ~= '' and call('GET', memo)
  if earlier and field(earlier, 'request') then
    return {field(earlier, 'request') == new.fields.request and 'repeated' or 'mismatch', earlier}
  end
  local uploads = cjson.decode(new.fields.uploads)
  for _, upload in ipairs(uploads) do
    if call('EXISTS', prefix .. upload) == 0 then return {'missing', upload} end
  end
  if call('ZCARD', index('status:queued')) >= new.most_queued then return {'full', id} end

  local place = call('INCR', prefix .. 'sequence')
  call('HSET', job(id), 'id', id, 'sequence', place, 'attempt', 0, 'created_at', now)
  for name, value in pairs(new.fields) do call('HSET', job(id), name, value) end
  call('ZADD', prefix .. 'jobs', place, id)
  for _, facet in ipairs(cjson.decode(new.fields.facets)) do
    call('ZADD', index(facet), place, id)
  end
  for _, upload in ipairs(uploads) do call('SADD', prefix .. upload .. ':jobs', id) end
  if new.idempotency_key ~= '' then call('SET', memo, id, 'EX', IDEMPOTENCY_SECONDS) end
  call('ZADD', PROJECTS, 'NX', 0, project)
  enqueue(id)
  reuse(id, new.reusable)
  return {'created', id}
end

function api.cancel(id)
  if unfinished(field(id, 'status')) then conclude(id, 'canceled') end
end

local function release_results(id)
  local origin = field(id, 'origin')
  call('ZREM', prefix .. 'result:' .. field(id, 'digest'), id)
  call('SREM', job(origin) .. ':holders', id)
  if call('EXISTS', job(origin) .. ':holders') == 0 then
    call('DEL', job(origin) .. ':report')
    discard('jobs/' .. origin)
  end
end

function api.delete_job(id)
  local status, verdict = field(id, 'status'), field(id, 'verdict')
  if not status or unfinished(status) then return status end
  if status == 'succeeded' then release_results(id) else discard('jobs/' .. id) end
  local facets = cjson.decode(field(id, 'facets'))
  table.insert(facets, 'status:' .. status)
  if verdict then table.insert(facets, 'verdict:' .. verdict) end
  for _, facet in ipairs(facets) do call('ZREM', index(facet), id) end
  call('ZREM', prefix .. 'jobs', id)
  call('ZREM', prefix .. 'ended', id)
  if call('ZSCORE', prefix .. 'outbox', id) then call('RENAME', job(id), job(id) .. ':owed') end
  call('DEL', job(id), job(id) .. ':events')
  return status
end

-- The next cursor, or '', and then the ids, newest first, that have every facet and the words.
-- It walks the shortest index, and only so far, so that no filter can hold Redis up.
function api.find(newest, limit, words, ...)
  local indexes, shortest = {}, prefix .. 'jobs'
  for _, facet in ipairs({...}) do
    table.insert(indexes, index(facet))
    if call('ZCARD', index(facet)) <= call('ZCARD', shortest) then shortest = index(facet) end
  end
  local function matches(id)
    for _, other in ipairs(indexes) do
      if other ~= shortest and not call('ZSCORE', other, id) then return false end
    end
    -- A few letters would be found in most ids by chance.
    local is_id = #words >= SHORTEST_ID and string.find(id, words, 1, true)
    return words == '' or is_id or string.find(field(id, 'words'), words, 1, true)
  end

  limit = tonumber(limit)
  local reach = (#indexes > 1 or words ~= '') and MOST_SCANNED or limit
  local rows = call('ZREVRANGEBYSCORE', shortest, newest, '-inf',
    'WITHSCORES', 'LIMIT', 0, reach + 1)
  local found, cursor = {}, ''
  for row = 1, #rows / 2 do
    local id = rows[2 * row - 1]
    if row > reach or (#found == limit and matches(id)) then
      cursor = rows[2 * row - 2]
      break
    end
    if #found < limit and matches(id) then table.insert(found, id) end
  end
  return {cursor, found}
end
