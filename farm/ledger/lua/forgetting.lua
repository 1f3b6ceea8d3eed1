-- Put before the scripts that remove a batch. False unless it had finished.

local function forget(batch)
  if redis.call('HEXISTS', batch_key(batch), 'finished') == 0 then return false end
  redis.call('UNLINK', batch_key(batch))
  for _, name in ipairs({ 'about', 'state', 'result', 'needs', 'children', 'events' }) do
    redis.call('UNLINK', part(batch, name))
  end
  redis.call('ZREM', 'farm:batches', batch)
  redis.call('ZREM', 'farm:finished', batch)
  return true
end
