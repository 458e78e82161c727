# In this folder:  threadmill serve --config threadmill.yaml
# And then:        seq 1000 | threadmill map
pools:
  default: {core_size: 1}
handlers:
  default:
    worker: [python3, model.py]
    batch: {size: 32}
