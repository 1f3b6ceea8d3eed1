-- Moves the tasks of a set that no worker could take to their queues, now that its platform is chosen.
local batch, from, platform = ARGV[1], ARGV[2], ARGV[3]
for n, queue in pairs(cjson.decode(ARGV[4])) do
  local task = load(batch, n)
  if task and task.queue == from then
    local was_ready = task.state == 'ready'
    if was_ready then detach(batch, n, task) end
    task.queue, task.platform = queue, platform
    if was_ready then enqueue(batch, n, task) else save(batch, n, task) end
  end
end
return 1
