-- Every write to Redis, each one atomic. The Python library and the Node helper both run this file.
-- ARGV is the operation, the prefix of this mesh's keys, and the operation's own arguments.

local call, operation, prefix = redis.call, ARGV[1], ARGV[2]
local KEEP_SECONDS, GROUP = '604800', 'hubs'

local function milliseconds()
  local time = call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

-- When this server started, to the second before. Some hosts forbid INFO.
local function started(now)
  local info = redis.pcall('INFO', 'server')
  local uptime = type(info) == 'string' and string.match(info, 'uptime_in_seconds:(%d+)')
  return uptime and (math.floor(now / 1000) - uptime) * 1000 or 0
end

if operation == 'send' then
  local taken = {}
  for i = 3, #ARGV, 3 do
    local id, inbox, message = ARGV[i], ARGV[i + 1], ARGV[i + 2]
    local key = prefix .. 'handoff:' .. id
    local before = call('HGET', key, 'message')
    if not before then
      local stream = prefix .. 'inbox:' .. inbox
      local entry = call('XADD', stream, '*', 'id', id)
      call('HSET', key, 'message', message, 'inbox', inbox, 'entry', entry, 'status', 'pending')
      call('EXPIRE', key, KEEP_SECONDS)
      call('EXPIRE', stream, KEEP_SECONDS)
      call('PUBLISH', 'channel:agent:handoff', message)
    end
    taken[#taken + 1] = before or ''
  end
  return taken

elseif operation == 'take' then
  -- Returns inbox, id, message and attempt for each handoff. With none, it returns 0, the milliseconds
  -- until a lease runs out, and where each stream ends.
  local holder, most, now, found = ARGV[3], tonumber(ARGV[5]), milliseconds(), {}
  local deadline = string.format('%d', now + ARGV[4])
  -- The group never drops a consumer, so it has one for each hub and not for each process.
  local consumer = string.match(holder, '^[^/]*')
  for i = 6, #ARGV do
    local inbox = ARGV[i]
    local stream, leases = prefix .. 'inbox:' .. inbox, prefix .. 'leases:' .. inbox
    local function hold(entry, id)
      local key = prefix .. 'handoff:' .. id
      local state = call('HMGET', key, 'message', 'entry', 'status', 'attempt', 'inbox')
      local attempt = 0
      if state[2] == entry and state[5] == inbox and (state[3] == 'pending' or state[3] == 'accepted') then
        attempt = (tonumber(state[4]) or 0) + 1
        call('HSET', key, 'status', 'accepted', 'holder', holder, 'attempt', attempt, 'lease', ARGV[4])
        call('ZADD', leases, deadline, entry)
      else
        -- A copy of an entry, or one whose handoff has expired.
        call('XACK', stream, GROUP, entry)
        call('XDEL', stream, entry)
        call('ZREM', leases, entry)
      end
      local n = #found
      found[n + 1], found[n + 2], found[n + 3], found[n + 4] = inbox, id, state[1] or '', attempt
      most = most - 1
    end
    for _, entry in ipairs(most > 0 and call('ZRANGEBYSCORE', leases, '0', now, 'LIMIT', '0', most) or {}) do
      local held = call('XRANGE', stream, entry, entry)[1]
      local lease = held and tonumber(call('HGET', prefix .. 'handoff:' .. held[2][2], 'lease')) or 0
      local spared = started(now) + lease
      if spared > now then
        -- Its holder could not renew it while Redis was down, and may well be working on it.
        call('ZADD', leases, string.format('%d', spared), entry)
      elseif redis.pcall('XCLAIM', stream, GROUP, consumer, '0', entry)[1] then
        hold(entry, held[2][2])
      else
        call('ZREM', leases, entry)
      end
    end
    if most > 0 then
      local new = redis.pcall('XREADGROUP', 'GROUP', GROUP, consumer, 'COUNT', most, 'STREAMS', stream, '>')
      if new and new.err then
        call('XGROUP', 'CREATE', stream, GROUP, '0', 'MKSTREAM')
        new = call('XREADGROUP', 'GROUP', GROUP, consumer, 'COUNT', most, 'STREAMS', stream, '>')
      end
      for _, entry in ipairs(new and new[1][2] or {}) do hold(entry[1], entry[2][2]) end
    end
  end
  if #found == 0 then
    found[1], found[2] = 0, KEEP_SECONDS * 1000
    for i = 6, #ARGV do
      local soonest = call('ZRANGE', prefix .. 'leases:' .. ARGV[i], '0', '0', 'WITHSCORES')[2]
      found[2] = soonest and math.min(found[2], math.max(0, soonest - now)) or found[2]
      local last = call('XREVRANGE', prefix .. 'inbox:' .. ARGV[i], '+', '-', 'COUNT', '1')[1]
      found[#found + 1] = last and last[1] or '0'
    end
  end
  return found

elseif operation == 'finish' then
  local status, message = ARGV[4], ARGV[5]
  local key, result = prefix .. 'handoff:' .. ARGV[3], prefix .. 'result:' .. ARGV[3]
  local state = call('HMGET', key, 'status', 'inbox', 'entry')
  if state[1] ~= 'pending' and state[1] ~= 'accepted' then
    -- The same message again is a retry after a lost answer.
    local first = call('XRANGE', result, '-', '+', 'COUNT', '1')[1]
    return first and first[2][2] == message and 1 or 0
  end
  local stream = prefix .. 'inbox:' .. state[2]
  call('HSET', key, 'status', status)
  call('XACK', stream, GROUP, state[3])
  call('XDEL', stream, state[3])
  call('ZREM', prefix .. 'leases:' .. state[2], state[3])
  if message ~= '' then
    call('XADD', result, '*', 'message', message)
    call('EXPIRE', result, KEEP_SECONDS)
    call('EXPIRE', key, KEEP_SECONDS)
    call('PUBLISH', 'channel:agent:result', message)
  end
  return 1

elseif operation == 'renew' then
  local key, progress, message = prefix .. 'handoff:' .. ARGV[3], ARGV[5], ARGV[6]
  local state = call('HMGET', key, 'status', 'holder', 'inbox', 'entry', 'lease')
  if state[1] ~= 'accepted' or state[2] ~= ARGV[4] then return 0 end
  call('ZADD', prefix .. 'leases:' .. state[3], string.format('%d', milliseconds() + state[5]), state[4])
  if message ~= '' then
    call('HSET', key, 'progress', progress)
    call('PUBLISH', 'channel:agent:handoff', message)
  end
  return 1

elseif operation == 'announce' then
  if call('SET', prefix .. 'once:' .. ARGV[5], '1', 'NX', 'EX', '86400') then
    call('XADD', prefix .. 'history:' .. ARGV[3], 'MAXLEN', '~', '10000', '*', 'message', ARGV[4])
    call('PUBLISH', ARGV[3], ARGV[4])
  end
  return 1

elseif operation == 'register' then
  local key, versions, message = 'cap:' .. ARGV[3], prefix .. 'versions:' .. ARGV[3], ARGV[5]
  local stored = call('HGET', key, 'message') or ''
  if stored ~= ARGV[4] then return stored == message and 1 or 0 end
  call('DEL', key)
  if #ARGV > 5 then call('HSET', key, 'message', message, unpack(ARGV, 6)) end
  call('RPUSH', versions, message)
  call('LTRIM', versions, '-20', '-1')
  call('PUBLISH', 'channel:capabilities:new', message)
  return 1
end
