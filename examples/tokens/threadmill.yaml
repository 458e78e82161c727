# In this folder:  threadmill serve --config threadmill.yaml
# And then:        threadmill submit --stream --payload 'one word at a time'
handlers:
  default:
    worker: [python3, generate.py]
    params:
      pause: {pattern: '[0-9](\.[0-9]+)?', default: "0.2"}
