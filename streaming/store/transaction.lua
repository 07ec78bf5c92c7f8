#!lua flags=allow-cross-slot-keys
-- One step of a transaction on one shard. KEYS: the shard's progress key, and this transaction's step counter.
-- ARGV: how many steps are known to precede this one, the writer's epoch, the step's name, its arguments in
-- MessagePack, and any values to write. User keys are not declared: in a Cluster they lie in many slots of this node.
local progress, counter = KEYS[1], KEYS[2]
local before, epoch, step, arguments = tonumber(ARGV[1]), tonumber(ARGV[2]), ARGV[3], cmsgpack.unpack(ARGV[4])
local call = redis.call

-- The counter rolls back with the data, so a lost step shows here.
local steps = tonumber(call('GET', counter)) or 0
if steps < before then
  return redis.error_reply('RETRY Redis lost part of a write')
end
if (tonumber(call('HGET', progress, 'epoch')) or 0) > epoch then
  return redis.error_reply('RETRY a rebuild is replacing the profiles')
end
call('SET', counter, steps + 1, 'EX', 600)

if step == 'read' then
  local keys, values = arguments, {}
  for i = 1, #keys do -- Unlike MGET, this tells a key of another type from none: it reads as the empty string.
    local value = redis.pcall('GET', keys[i])
    if type(value) == 'table' and not string.find(value.err, 'WRONGTYPE') then
      return value
    end
    values[i] = type(value) == 'table' and '' or value
  end
  return values
end

if step == 'check' then -- For a command beside it in a MULTI. Deletes any key that holds that command back.
  return arguments == '' and 0 or call('DEL', arguments)
end

if step == 'write' then -- Each value only where the key still has the version that was read. Returns the others.
  local keys, versions, from, expiries = unpack(arguments)
  local conflicts = {}
  for i = 1, #keys do
    local key, value, expiry, written = keys[i], ARGV[4 + i], expiries[i] or expiries[1], false
    if versions[i] == '' then
      written = call('SET', key, value, 'NX', 'PXAT', expiry)
    elseif call('GETRANGE', key, from, '-1') == versions[i] then
      written = expiry == '0' and call('SET', key, value, 'KEEPTTL') or call('SET', key, value, 'PXAT', expiry)
    end
    if not written then
      conflicts[#conflicts + 1] = i - 1
    end
  end
  return conflicts
end

if call('EXISTS', progress) == 0 then
  return redis.error_reply('RETRY Redis has lost its progress key')
end

if step == 'begin' then -- Returns whether workers are asked to wait, and then each source's offset.
  local answer = {call('EXISTS', progress .. ':paused')}
  for i, source in ipairs(arguments) do
    answer[i + 1] = tonumber(call('HGET', progress, source)) or -1
  end
  return answer
end

-- 'commit': offsets only rise.
for source, offset in pairs(arguments) do
  if tonumber(offset) > (tonumber(call('HGET', progress, source)) or -1) then
    call('HSET', progress, source, offset)
  end
end
call('DEL', counter)
return 0
