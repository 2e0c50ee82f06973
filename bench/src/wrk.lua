-- Sends a file of requests of one length, `step` bytes at a time, from a given place on.
local requests, step, steps, at

function init(args)
  local file = assert(io.open(args[1], "rb"))
  requests, step, at = file:read("*a"), tonumber(args[2]), tonumber(args[3])
  steps = math.floor(#requests / step)
  file:close()
end

function request()
  at = (at + 1) % steps
  return requests:sub(at * step + 1, (at + 1) * step)
end

function done(summary)
  local errors = summary.errors
  local failures = errors.connect + errors.read + errors.write + errors.timeout
  print(string.format("counts %d %d %d %d", summary.requests, summary.duration, errors.status, failures))
end
