-- Every change to a record is a function of `api`, and so atomic. The files of this folder make one
-- script, of which this is the start. ARGV is a function's name, a project, and the arguments.
--
-- Leases are kept here, and not left to Celery's late acknowledgements, because a claim, a heartbeat
-- and a result must each check the attempt's number and write in one step. With late acknowledgements,
-- a killed worker's job came back only after 100 s, and a long job ran three times at once.
--
-- Under quantry:PROJECT:
--   job:ID          hash of the job's fields        jobs, jobs:FACET  ids, by sequence number
--   job:ID:events   stream                          queued:ROUTE      ids, oldest first
--   job:ID:report   JSON                            leases            running ids, by expiry
--   job:ID:holders  jobs that share its results     result:DIGEST     jobs with that result
--   KIND:ID         JSON of an upload               KINDs             ids, by sequence number
--   KIND:ID:jobs    unfinished jobs that name it    blob:SHA256       uploads with those bytes
--   ended           jobs, by when they ended        used              uploads, by their last use
--   agents          hash of JSON, by name           line:DEVICE       calls, oldest first
--   outbox          jobs, by their next webhook     trash             files, by when they may go

local PROJECTS = 'quantry:projects'
local PROBES = 'quantry:probes'
local TALLIES = 'quantry:tallies'
local MOST_EVENTS = 1000 -- a judgement: over four minutes of a job's progress, at four a second

local api = {}
local call = redis.call
local project = ARGV[2]
local prefix = 'quantry:' .. project .. ':'
local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local leases = prefix .. 'leases'

local function job(id) return prefix .. 'job:' .. id end
local function field(id, name) return call('HGET', job(id), name) end
local function index(facet) return prefix .. 'jobs:' .. facet end
local function queue(id) return prefix .. 'queued:' .. field(id, 'route') end
local function unfinished(status) return status == 'queued' or status == 'running' end
local function attempt_folder(id) return 'jobs/' .. id .. '/' .. field(id, 'attempt') end

local function tally(name, amount) call('HINCRBY', TALLIES, name, amount or 1) end

-- Storage cannot join a transaction, so what it should lose is noted here and removed later.
local function discard(path, delay_ms)
  call('ZADD', PROJECTS, 'NX', 0, project)
  call('ZADD', prefix .. 'trash', now + (delay_ms or 0), path)
end

-- Set some fields, and tell whoever follows the job.
local function update(id, ...)
  call('HSET', job(id), ...)
  local state = call('HMGET', job(id), 'status', 'progress', 'stage')
  call('XADD', job(id) .. ':events', 'MAXLEN', '~', MOST_EVENTS, '*',
    'status', state[1], 'progress', state[2], 'stage', state[3])
end

-- The one place where a status changes.
local function become(id, status, ...)
  local before, place = field(id, 'status'), field(id, 'sequence')
  if before then call('ZREM', index('status:' .. before), id) end
  if before == 'running' then call('ZREM', leases, id) end
  if before == 'running' and status ~= 'succeeded' then discard(attempt_folder(id)) end
  if before == 'queued' then call('ZREM', queue(id), id) end
  -- A job keeps its place in the queue however often it returns there.
  if status == 'queued' then call('ZADD', queue(id), place, id) end
  call('ZADD', index('status:' .. status), place, id)
  update(id, 'status', status, ...)
end

local function enqueue(id) become(id, 'queued', 'progress', 0, 'stage', '', 'worker', '') end

local function conclude(id, status, ...)
  for _, upload in ipairs(cjson.decode(field(id, 'uploads'))) do
    call('SREM', prefix .. upload .. ':jobs', id)
    call('ZADD', prefix .. 'used', now, upload)
  end
  become(id, status, 'stage', '', 'finished_at', now, ...)
  -- A job that only lost a device keeps its work, for when it is submitted again.
  local error = field(id, 'error')
  local lost = error and cjson.decode(error).code == 'device_lost'
  if status ~= 'succeeded' and field(id, 'attempt') ~= '0' then
    if not lost then discard('jobs/' .. id .. '/checkpoints') end
    discard('jobs/' .. id .. '/calls')
  end
  -- A job does not start to expire while its webhook is owed.
  call('ZADD', prefix .. (field(id, 'delivery') and 'outbox' or 'ended'), now, id)
  tally('ended:' .. field(id, 'kind') .. ':' .. status)
end

-- `origin` is the job that did the work, whose report and files this one shares.
local function succeed(id, origin, digest, result, files)
  local place, verdict = field(id, 'sequence'), cjson.decode(result).verdict
  call('SADD', job(origin) .. ':holders', id)
  call('ZADD', prefix .. 'result:' .. digest, place, id)
  if type(verdict) == 'string' then
    call('ZADD', index('verdict:' .. verdict), place, id)
    call('HSET', job(id), 'verdict', verdict)
    tally('verdict:' .. verdict)
  end
  conclude(id, 'succeeded', 'progress', 1,
    'origin', origin, 'digest', digest, 'result', result, 'files', files)
end

-- Answer a job from the first of these earlier jobs that still has its result. The caller has seen
-- their files in the storage.
local function reuse(id, earlier_ids)
  for _, earlier in ipairs(earlier_ids) do
    local result, origin = field(earlier, 'result'), field(earlier, 'origin')
    local profile = result and cjson.decode(result).profile
    if result and call('EXISTS', job(origin) .. ':report') == 1
      and (not profile or call('EXISTS', prefix .. 'profile:' .. profile) == 1) then
      if profile then call('ZADD', prefix .. 'used', now, 'profile:' .. profile) end
      succeed(id, origin, field(earlier, 'digest'), result, field(earlier, 'files'))
      tally('reused')
      return true
    end
  end
  return false
end
