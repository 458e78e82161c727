# Shields a backend that falls over above eight calls at once.
# In this folder:  python3 fragile.py 8080 &  threadmill serve --config threadmill.yaml
# And then:        yes 0.1 | head -100 | threadmill map     # all succeed
#                  yes 1.5 | head -24 | threadmill map      # all time out, and the backend lives
pools:
  default: {core_size: 8, max_size: 8}
handlers:
  default:
    http: http://127.0.0.1:8080/
    timeout: 1s  # A call that has timed out keeps its thread until the backend answers.
