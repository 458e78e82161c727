# In this folder:  threadmill serve --config threadmill.yaml
# And then:        yes 1 | head -500 | threadmill map
pools:
  default: {core_size: 1}
handlers:
  default:
    worker: [python3, waiter.py]
    concurrency: 500
