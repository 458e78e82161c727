# In this folder:  threadmill serve --config threadmill.yaml
# And then:        echo hello | threadmill submit
pools:
  default: {core_size: 1, max_size: 4, growth: threads_first}
handlers:
  default:
    worker: [npm, start]
    env: {npm_config_update_notifier: "false"}
