-- Models, datasets and profiles.

api.discard = discard

function api.add_upload(kind, id, sha256, record)
  local upload = kind .. ':' .. id
  if call('SET', prefix .. upload, record, 'NX') then
    call('ZADD', prefix .. kind .. 's', call('INCR', prefix .. 'sequence'), id)
    call('SADD', prefix .. 'blob:' .. sha256, id)
  end
  call('ZADD', prefix .. 'used', now, upload)
  call('ZREM', prefix .. 'trash', 'blobs/' .. sha256)
  return call('GET', prefix .. upload)
end

-- With `used_before`, only if it has not been used since. Answers what became of it, and why.
function api.delete_upload(kind, id, used_before)
  local upload = kind .. ':' .. id
  local record = call('GET', prefix .. upload)
  if not record then return {'missing', id} end
  local user = call('SRANDMEMBER', prefix .. upload .. ':jobs')
  if user then
    call('ZADD', prefix .. 'used', now, upload)
    return {'in_use', user}
  end
  if used_before and tonumber(call('ZSCORE', prefix .. 'used', upload)) > tonumber(used_before) then
    return {'fresh', id}
  end
  local sha256 = cjson.decode(record).sha256
  call('DEL', prefix .. upload)
  call('ZREM', prefix .. kind .. 's', id)
  call('ZREM', prefix .. 'used', upload)
  call('SREM', prefix .. 'blob:' .. sha256, id)
  if call('EXISTS', prefix .. 'blob:' .. sha256) == 0 then discard('blobs/' .. sha256) end
  return {'deleted', id}
end

-- A number for a test write to the storage, which nobody else gets for `rest_ms`.
function api.take_probe_number(rest_ms)
  local number = call('ZRANGEBYSCORE', PROBES, '-inf', now, 'LIMIT', 0, 1)[1] or call('ZCARD', PROBES)
  call('ZADD', PROBES, now + rest_ms, number)
  return tonumber(number)
end
