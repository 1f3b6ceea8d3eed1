-- Returns a claimed task without a result, to be tried again after a delay. ARGV[4] is a Setback (records.py).
local batch, n, token, setback = ARGV[1], ARGV[2], ARGV[3], cjson.decode(ARGV[4])
local task = held(batch, n, token)
if not task then return 0 end
if setback.kind == 'killed' and not note_loss(batch, n, task, setback.why) then return 1 end

if setback.kind == 'fault' then task.faults = (task.faults or 0) + 1 end
if setback.kind == 'wait' then task.blocked = task.blocked or now end
if setback.kind == 'elsewhere' then
  task.avoid, task.ran, task.first_error = task.device, now - task.started, setback.why
end
detach(batch, n, task)
move(batch, task, 'delayed')
task.why = setback.why
save(batch, n, task)
redis.call('ZADD', 'farm:delayed', now + setback.delay, task_id(batch, n))
if setback.lost_blob then announce(batch, 'lost', setback.lost_blob) end
reopen(batch, setback.remake)
-- One of its needs may be open again already, because another task lost the same blob.
for need in linked(batch, 'needs', n) do
  if not SUCCESS[load(batch, need).state] then
    await_needs(batch, n)
    break
  end
end
return 1
