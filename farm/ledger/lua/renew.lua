-- Extends a lease, and publishes the end of the log for those who follow it. 0 tells the worker to stop.
local batch, n, token, lease, log = ARGV[1], ARGV[2], ARGV[3], tonumber(ARGV[4]), ARGV[5]
if not held(batch, n, token) then return 0 end
redis.call('ZADD', 'farm:leases', now + lease, task_id(batch, n))
if log ~= '' then redis.call('SET', 'farm:live:' .. task_id(batch, n), log, 'EX', 3600) end
return 1
