-- Keeps the stream's searches and the backfill's apart: always cutoff <= oldest.
-- KEYS: the catalog. ARGV: 'oldest' and the time of a search that the stream is about to count,
-- or 'cutoff' and the time before which a backfill wants to count. Returns the cutoff.
local fields = redis.call('HMGET', KEYS[1], 'settings', 'cutoff', 'oldest')
if not fields[1] then
  return false
end
local cutoff, oldest, time = tonumber(fields[2]) or 0, tonumber(fields[3]) or math.huge, tonumber(ARGV[2])

if ARGV[1] == 'oldest' then
  time = math.max(time, cutoff)
  if time < oldest then
    redis.call('HSET', KEYS[1], 'oldest', string.format('%d', time))
  end
else
  cutoff = math.max(cutoff, math.min(time, oldest))
  redis.call('HSET', KEYS[1], 'cutoff', string.format('%d', cutoff))
end
return cutoff
