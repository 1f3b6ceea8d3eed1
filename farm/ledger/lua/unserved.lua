-- Notes that no worker serves a batch's tasks in a queue, and ends them once that has lasted long enough.
local queue, batch, patience, status, result = ARGV[1], ARGV[2], tonumber(ARGV[3]), ARGV[4], ARGV[5]
local ready = 'farm:ready:' .. queue .. ':' .. batch
if redis.call('EXISTS', ready) == 0 then return 0 end

redis.call('HSETNX', 'farm:unserved', queue .. ' ' .. batch, now)
if now - redis.call('HGET', 'farm:unserved', queue .. ' ' .. batch) < patience then return 0 end
for _, n in ipairs(redis.call('ZRANGE', ready, 0, -1)) do
  local task = load(batch, n)
  if task.state == 'ready' then finish(batch, n, task, status, result, 'no-worker') end
end
return 1
