-- The calls of `Backend` in backend.py. ARGV holds a call's name, the space, and its arguments.
--
-- Under consensa:SPACE: stand the hashes `log` (first, last, size), `entry:PLACE`, `checkpoint` and
-- `ids`, and the strings `body:PLACE`. An id's value is "PLACE ROW", and ends in "!" once labelled.

local space = 'consensa:' .. ARGV[2] .. ':'
local calls = {}

local function number(key, field)
  return tonumber(redis.call('HGET', key, field) or 0)
end

local function locate(space, id)
  local value = redis.call('HGET', space .. 'ids', id) or ''
  local place, row, mark = string.match(value, '(%d+) (%d+)(!?)')
  return tonumber(place), tonumber(row), mark == '!'
end

local function holds(place, stamp)
  if place == 0 then return number(space .. 'log', 'first') <= 1 end
  return redis.call('HGET', space .. 'entry:' .. place, 'stamp') == stamp
end

local function append(stamp, header, body, ids, record_size, expires, size)
  local place = redis.call('HINCRBY', space .. 'log', 'last', 1)
  redis.call('HINCRBY', space .. 'log', 'size', size)
  redis.call('SET', space .. 'body:' .. place, body)
  redis.call('HSET', space .. 'entry:' .. place, 'stamp', stamp, 'header', header, 'ids', ids,
    'record_size', record_size, 'expires', expires, 'size', size)
  for row, id in ipairs(cjson.decode(ids)) do
    if id ~= cjson.null then
      local value = place .. ' ' .. (row - 1)
      local is_new = redis.call('HSETNX', space .. 'ids', id, value) == 1
      if not is_new and not select(3, locate(space, id)) then
        redis.call('HSET', space .. 'ids', id, value)
      end
    end
  end
end

function calls.append(...)
  local fields = {...}
  for first = 1, #fields, 7 do append(unpack(fields, first, first + 6)) end
  return 1
end

function calls.commit(labelled, ...)
  labelled = cjson.decode(labelled)
  for _, id in ipairs(labelled) do
    if select(3, locate(space, id)) then return 0 end
  end
  for _, id in ipairs(labelled) do
    local value = redis.call('HGET', space .. 'ids', id)
    if value then redis.call('HSET', space .. 'ids', id, value .. '!') end
  end
  append(...)
  return 1
end

function calls.read(after, stamp, count)
  after = tonumber(after)
  if not holds(after, stamp) then return 0 end
  local page = {}
  for place = after + 1, math.min(after + count, number(space .. 'log', 'last')) do
    local entry = redis.call('HMGET', space .. 'entry:' .. place, 'stamp', 'header')
    page[#page + 1] = {entry[1], entry[2], redis.call('GET', space .. 'body:' .. place)}
  end
  return page
end

function calls.find(ids, now)
  local headers, rows, entries = {}, {}, {}
  for i, id in ipairs(cjson.decode(ids)) do
    local place, row, labelled = locate(space, id)
    if place and not entries[place] then
      local key = space .. 'entry:' .. place
      entries[place] = {
        header = #headers, size = number(key, 'record_size'), expires = number(key, 'expires')}
      headers[#headers + 1] = redis.call('HGET', key, 'header')
    end
    local entry = place and entries[place]
    if entry and entry.expires > tonumber(now) then
      local start = row * entry.size
      local record = redis.call('GETRANGE', space .. 'body:' .. place, start, start + entry.size - 1)
      rows[#rows + 1] = {i - 1, entry.header, record, labelled and 1 or 0}
    end
  end
  return {headers, rows}
end

function calls.save(place, stamp, body)
  if holds(tonumber(place), stamp) and tonumber(place) > number(space .. 'checkpoint', 'place') then
    redis.call('HSET', space .. 'checkpoint', 'place', place, 'stamp', stamp, 'body', body)
    redis.call('SADD', 'consensa:spaces', space)
  end
  return 1
end

function calls.load()
  local found = redis.call('HMGET', space .. 'checkpoint', 'place', 'stamp', 'body')
  return found[1] and found or 0
end

function calls.trim(max_bytes, now, count)
  local trimmed = 0
  for _, each in ipairs(redis.call('SMEMBERS', 'consensa:spaces')) do
    local first = math.max(number(each .. 'log', 'first'), 1)
    for place = first, math.min(first + count, number(each .. 'checkpoint', 'place')) - 1 do
      local key = each .. 'entry:' .. place
      local is_full = each == space and number(each .. 'log', 'size') > tonumber(max_bytes)
      if number(key, 'expires') > tonumber(now) and not is_full then break end
      for _, id in ipairs(cjson.decode(redis.call('HGET', key, 'ids'))) do
        if id ~= cjson.null and locate(each, id) == place then
          redis.call('HDEL', each .. 'ids', id)
        end
      end
      local size = number(key, 'size')
      redis.call('DEL', key, each .. 'body:' .. place)
      redis.call('HINCRBY', each .. 'log', 'size', -size)
      redis.call('HSET', each .. 'log', 'first', place + 1)
      trimmed = 1
    end
  end
  return trimmed
end

return calls[ARGV[1]](unpack(ARGV, 3))
