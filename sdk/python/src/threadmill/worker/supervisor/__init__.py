"""Remote workers: `python3 -m threadmill.worker MODULE:NAME --connect ADDRESS --app NAME`.

The supervisor never imports the user's code, so heartbeats do not depend on it. Each of its workers
is a stream to the server, and a child process that runs as it would under a local server:

    server <-> Link <-> Attempts <-> Exchange <-> Child

All of it runs on one event loop. The comments in worker.proto specify the stream.
"""
