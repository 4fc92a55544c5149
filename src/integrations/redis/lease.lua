-- Replaces one process's last lease on a quota with the calls that it made, and grants it a new lease. The arguments
-- and the result are `LeaseRequest` and `LeaseReply` in script.rs, and docs/quotas.md describes what is stored. Times
-- are microseconds on the server's clock. Lua's numbers hold them exactly but print them with an exponent, so `text`
-- formats them.
local key = KEYS[1]
local function arg(index) return tonumber(ARGV[index]) end
local function text(number) return string.format('%.0f', number) end
local calls, period, burst, lease = arg(1), arg(2), arg(3), arg(4)
local known, old_slot, old_calls, unleased = arg(5), arg(6), arg(7), arg(8)
local kept, wanted, max_delay = arg(9), arg(10), arg(11)

local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]
local slice = math.ceil(period / 100)

local counts, changed, other = {}, {}, {}
local fields = redis.call('HGETALL', key)
for index = 1, #fields, 2 do
  local name, value = fields[index], tonumber(fields[index + 1])
  local slot = tonumber(name)
  if not slot then
    other[name] = value
  elseif slot + period <= now then
    redis.call('HDEL', key, name)
  else
    counts[slot] = value
  end
end

local function add(at, count)
  local slot = math.ceil(at / slice) * slice
  if count > 0 and slot + period > now then
    counts[slot], changed[slot] = (counts[slot] or 0) + count, true
  end
  return slot
end

-- If the process knows a different `created`, the key was lost. It must then report all of its calls again before it
-- gets a new lease.
local created = other.created or now
local owed = math.max(0, (other.owed or 0) - math.max(0, now - (other.owed_at or now)) * calls / period)
if known ~= 0 and known ~= created then
  kept, wanted = 0, 0
else
  if counts[old_slot] then
    counts[old_slot], changed[old_slot] = math.max(0, counts[old_slot] - old_calls), true
  end
  for index = 12, #ARGV, 2 do
    add(now - arg(index), arg(index + 1))
  end
  owed = math.max(0, math.min(math.max(burst, owed), owed + unleased))
end

local used = kept
for _, count in pairs(counts) do
  used = used + count
end

-- Returns the delay until there is room for `count` calls, which is at most `most`, and how much room there is after
-- that delay.
local function room_for(count, most)
  if burst > 0 then
    local delay = math.min(most, math.ceil(math.max(0, owed + math.min(count, burst) - burst) * period / calls))
    return delay, math.floor(math.min(burst, burst - owed + delay * calls / period))
  end
  local delay, room, slots = 0, calls - used, {}
  if room >= count then return delay, room end
  for slot in pairs(counts) do
    slots[#slots + 1] = slot
  end
  table.sort(slots)
  for _, slot in ipairs(slots) do
    if room >= count or slot + period - now > most then break end
    delay, room = slot + period - now, room + counts[slot]
  end
  return delay, room
end

-- A lease may start after a short delay, so that processes take turns. Otherwise the busiest process would take all
-- the room as it comes free.
local delay, room = room_for(wanted, max_delay)
local granted = math.max(0, math.min(wanted, room))
if granted == 0 then delay = 0 end
-- Leased calls are counted at the end of the lease, which is the latest time at which they can be made.
local slot = add(now + lease, kept + granted)
used, owed = used + granted, owed + granted
local wait = delay > 0 and delay or room_for(1, 2 ^ 50)

if burst > 0 then
  redis.call('HSET', key, 'owed', string.format('%.17g', owed), 'owed_at', text(now))
end
for slot in pairs(changed) do
  if counts[slot] > 0 then
    redis.call('HSET', key, text(slot), text(counts[slot]))
  else
    redis.call('HDEL', key, text(slot))
  end
end
redis.call('HSET', key, 'created', text(created))
-- A token bucket's key must live until the bucket has refilled.
local life = math.max(period, math.min(burst * period / calls, 2 ^ 50)) + 2 * slice + 2 * lease
redis.call('PEXPIRE', key, text(math.ceil(life / 1000)))
return { created, granted, delay, slot, used, burst > 0 and math.ceil(owed) or used, wait }
