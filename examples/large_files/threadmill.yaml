# Needs pv.
# In this folder:  threadmill serve --config threadmill.yaml
# And then:        threadmill submit --stream < big > copy
#                  threadmill submit slow --stream < big > copy
handlers:
  default:
    command: [cat]

  # pv writes a percentage on each line. ffmpeg and the like end such lines with CR, which works too.
  slow:
    command: [pv, --numeric, --interval, "0.1", --rate-limit, "{rate}", in]
    input_file: in
    params:
      rate: {pattern: "[0-9]+[KM]", default: 10M}
    progress_pattern: '^([0-9]+)$'
