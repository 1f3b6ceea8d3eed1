-- Removes a batch that has finished.
local batch = ARGV[1]
if redis.call('HEXISTS', batch_key(batch), 'finished') == 0 then return 0 end
redis.call('UNLINK', batch_key(batch))
for _, name in ipairs({ 'about', 'state', 'result', 'needs', 'children', 'events' }) do
  redis.call('UNLINK', part(batch, name))
end
redis.call('ZREM', 'farm:batches', batch)
redis.call('ZREM', 'farm:finished', batch)
return 1
