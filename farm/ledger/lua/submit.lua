-- A whole batch in one step, so that a submitter that dies leaves all of it or none.
-- With ARGV[6], it replaces a finished batch of the same id.
local batch, header, priority, fail_fast, rows = ARGV[1], ARGV[2], ARGV[3], ARGV[4], cjson.decode(ARGV[5])
if ARGV[6] == '1' then forget(batch) end
if redis.call('EXISTS', batch_key(batch)) == 1 then return 0 end

redis.call('HSET', batch_key(batch), 'header', header, 'priority', priority, 'fail_fast', fail_fast, 'created', now)
redis.call('ZADD', 'farm:batches', now, batch)
local _, open = add_tasks(batch, rows)
if open == 0 then
  redis.call('HSET', batch_key(batch), 'finished', now)
  redis.call('ZADD', 'farm:finished', now, batch)
end
return 1
