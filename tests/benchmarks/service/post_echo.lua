-- For wrk: posts a payload, checks every answer, and ends its report with a line of JSON.
wrk.method = "POST"
wrk.body = string.rep("x", 64)

local threads = {}
wrong = 0 -- Global, so that `done` can read it from each thread.

function setup(thread)
  table.insert(threads, thread)
end

function response(status, _, body)
  if status ~= 200 or body ~= wrk.body then wrong = wrong + 1 end
end

function done(summary)
  local errors = summary.errors
  local failures = errors.connect + errors.read + errors.write + errors.timeout
  for _, thread in ipairs(threads) do failures = failures + thread:get("wrong") end
  print(string.format('{"requests": %d, "seconds": %f, "failures": %d}', summary.requests,
                      summary.duration / 1e6, failures))
end
