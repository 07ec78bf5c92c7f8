#!lua flags=allow-cross-slot-keys
-- One step of a write to one shard. KEYS: the shard's progress key, and this write's step counter.
-- ARGV: how many steps are known to precede this one, its name, its arguments in MessagePack, and any values to write.
-- User keys are not declared: in a Cluster they lie in many slots of this node.
local progress_key, step_counter = KEYS[1], KEYS[2]
local before, step, arguments = tonumber(ARGV[1]), ARGV[2], cmsgpack.unpack(ARGV[3])
local call = redis.call

-- The step counter counts this write's steps and rolls back with the data, so a lost step shows here.
local steps = tonumber(call('GET', step_counter)) or 0
if steps < before then
  return redis.error_reply('ROLLBACK Redis lost part of a write')
end
call('SET', step_counter, steps + 1, 'EX', 600)

if step == 'read' then
  local keys, one_slot = arguments[1], arguments[2]
  if one_slot then
    return call('MGET', unpack(keys))
  end
  local values = {}
  for i = 1, #keys do
    values[i] = call('GET', keys[i])
  end
  return values
end

if step == 'write' then -- Each value only where the key still ends as it did when read. Returns the others.
  local keys, one_slot, versions, from, ttl = unpack(arguments)
  local conflicts = {}
  if one_slot and redis.REDIS_VERSION_NUM >= 0x080400 and table.concat(versions) == '' then
    -- New keys cost a fifth less in one command. It writes all or none, and some hosted servers lack it.
    local all, last = {'MSETEX', #keys}, 2 * #keys + 2
    for i = 1, #keys do
      all[2 * i + 1], all[2 * i + 2] = keys[i], ARGV[3 + i]
    end
    all[last + 1], all[last + 2], all[last + 3] = 'NX', 'PX', ttl
    if redis.pcall(unpack(all)) == 1 then
      return conflicts
    end
  end
  for i = 1, #keys do
    local value, written = ARGV[3 + i], nil
    if versions[i] == '' then
      written = call('SET', keys[i], value, 'NX', 'PX', ttl)
    else
      written = call('GETRANGE', keys[i], from, '-1') == versions[i] and call('SET', keys[i], value, 'PX', ttl)
    end
    if not written then
      conflicts[#conflicts + 1] = i - 1
    end
  end
  return conflicts
end

if call('EXISTS', progress_key) == 0 then
  return redis.error_reply('ROLLBACK Redis has lost its progress key')
end

if step == 'begin' then
  local offsets = {}
  for i, source in ipairs(arguments) do
    offsets[i] = tonumber(call('HGET', progress_key, source)) or -1
  end
  return offsets
end

-- 'commit': offsets only rise.
for source, offset in pairs(arguments) do
  if tonumber(offset) > (tonumber(call('HGET', progress_key, source)) or -1) then
    call('HSET', progress_key, source, offset)
  end
end
call('DEL', step_counter)
return 0
