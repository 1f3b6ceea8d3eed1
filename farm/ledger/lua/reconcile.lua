-- Expires leases, ends delays and replaces lost messages. Any process may run it, at any time.
local expire = ARGV[1] == '1'

for _, id in ipairs(expire and redis.call('ZRANGEBYSCORE', 'farm:leases', '-inf', now) or {}) do
  local batch, n = split_id(id)
  local task = load(batch, n)
  if task and task.state == 'running' then
    count('lost_leases|' .. task.stage)
    if note_loss(batch, n, task, 'its worker was lost') then
      detach(batch, n, task)
      task.why = 'its worker ' .. task.worker .. ' was lost'
      move(batch, task, 'pending')
      save(batch, n, task)
      await_needs(batch, n)
    end
  else
    redis.call('ZREM', 'farm:leases', id)
  end
end

for _, id in ipairs(redis.call('ZRANGEBYSCORE', 'farm:delayed', '-inf', now)) do
  local batch, n = split_id(id)
  redis.call('ZREM', 'farm:delayed', id)
  if load(batch, n) then await_needs(batch, n) end
end

for _, queue in ipairs(redis.call('SMEMBERS', 'farm:queues')) do
  local wanted = math.min(redis.call('ZCARD', 'farm:waiting:' .. queue), MAX_MESSAGES)
  local missing = wanted - redis.call('LLEN', 'farm:wake:' .. queue)
  if missing > 0 then
    local stage = load(split_id(redis.call('ZRANGE', 'farm:waiting:' .. queue, 0, 0)[1])).stage
    for _ = 1, missing do send_message(queue, stage) end
  end
end
return 1
