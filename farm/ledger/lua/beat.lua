-- Says that a worker is alive. Gives whether it is asked to drain, and the devices' strikes.
local worker, record, lease = ARGV[1], ARGV[2], tonumber(ARGV[3])
redis.call('HSET', 'farm:workers', worker, record)
redis.call('ZADD', 'farm:workers:until', now + lease, worker)
for _, gone in ipairs(redis.call('ZRANGEBYSCORE', 'farm:workers:until', '-inf', now - 3600)) do
  redis.call('HDEL', 'farm:workers', gone)
  redis.call('ZREM', 'farm:workers:until', gone)
  redis.call('SREM', 'farm:draining', gone)
end
return { redis.call('SISMEMBER', 'farm:draining', worker), redis.call('HGETALL', 'farm:strikes') }
