# A model that takes two seconds to load, which no task waits for once one copy is ready.
# In this folder:  threadmill serve --config threadmill.yaml
# And then:        echo good good bad | threadmill submit
#                  yes good | head -200000 | threadmill map > /dev/null    # watch `threadmill top`
pools:
  default:
    core_size: 1
    max_size: 4
    growth: threads_first  # A burst starts more copies at once,
    keep_alive: 3s         # and they exit when it has passed.
handlers:
  default:
    worker: [python3, model.py]
