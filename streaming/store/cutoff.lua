-- Keeps the stream's searches and the backfill's apart. KEYS: the metadata, and the hours that the stream has counted.
-- ARGV[1] names the caller. Each passes what it last saw as ARGV[2], and is refused if that has changed since.
local metadata, hours = KEYS[1], KEYS[2]
local call = redis.call
if call('HEXISTS', metadata, 'settings') == 0 then
  return false
end

if ARGV[1] == 'backfill' then -- ARGV[3] and ARGV[4]: the new cutoff and strays.
  if (call('HGET', hours, 'changes') or '0') ~= ARGV[2] then
    return 0
  end
  call('HSET', metadata, 'cutoff', ARGV[3], 'strays', ARGV[4])
  return 1
end

-- The stream is about to count searches. ARGV[3]: an `Hour` for each hour that they fall in.
if (call('HGET', metadata, 'cutoff') or '0') .. ' ' .. call('HSTRLEN', metadata, 'strays') ~= ARGV[2] then
  return 0
end
for _, new in ipairs(cmsgpack.unpack(ARGV[3])) do
  local hour = math.floor(new[2] / 3600000)
  local stored = call('HGET', hours, hour)
  local old = stored and cmsgpack.unpack(stored) or {0, math.huge, 0, new[4], new[5]}
  if new[2] < old[2] then
    call('HINCRBY', hours, 'changes', 1)
  end
  call('HSET', hours, hour, cmsgpack.pack({
    old[1] + new[1], math.min(old[2], new[2]), math.max(old[3], new[3]),
    new[4][1] < old[4][1] and new[4] or old[4], new[5][1] > old[5][1] and new[5] or old[5],
  }))
end
return 1
