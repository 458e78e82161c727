# Needs ImageMagick.
# In this folder:  threadmill serve --config threadmill.yaml
# And then:        threadmill submit thumbnail --param width=200 < photo.jpg > small.png
#                  threadmill submit convert --param format=tiff < photo.jpg > photo.tiff
# Or a tree:       find photos -print0 |
#                    threadmill map thumbnail --files-from - -0 -o small --out-name '{dir}/{stem}.png'
handlers:
  # From standard input to standard output.
  thumbnail:
    command: [convert, "-", -resize, "{width}", "png:-"]
    params:
      width: {pattern: "[1-9][0-9]{0,3}", default: 128}
    env: {MAGICK_THREAD_LIMIT: 1}  # The pool decides how many cores are used.
    memory_limit: 512MiB
    timeout: 30s

  # From file to file, in a private folder. ImageMagick takes the format from the file's name.
  convert:
    command: [convert, in, "out.{format}"]
    input_file: in
    output_file: "out.{format}"
    params:
      format: {pattern: png|jpg|gif|tiff|webp}
    timeout: 30s
