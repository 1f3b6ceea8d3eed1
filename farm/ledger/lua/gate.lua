-- A lease on one side of a gate that only one side may pass: any number of submitters, or garbage collection.
local mine, other, holder, seconds = 'farm:gate:' .. ARGV[1], 'farm:gate:' .. ARGV[2], ARGV[3], tonumber(ARGV[4])
redis.call('ZREMRANGEBYSCORE', other, '-inf', now)
redis.call('ZREMRANGEBYSCORE', mine, '-inf', now)
if redis.call('EXISTS', other) == 1 then return 0 end
redis.call('ZADD', mine, now + seconds, holder)
return 1
