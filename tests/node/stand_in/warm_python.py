"""A `python` that has imported PyTorch already, since to import it anew for each side of each pair takes minutes.

`serve SOCKET` runs until its standard input ends, and forks for each caller. `call SOCKET ARGUMENTS` is the `python`.
"""

import json
import os
import runpy
import select
import socket
import sys

role, path, *arguments = sys.argv[1:]
with socket.socket(socket.AF_UNIX) as own:
    if role == "call":
        own.connect(path)
        socket.send_fds(own, [json.dumps(arguments).encode()], [1, 2])
        own.recv(1)
        sys.exit()
    import torch.distributed  # noqa: F401

    own.bind(path)
    own.listen()
    print("ready", flush=True)
    while sys.stdin not in select.select([own, sys.stdin], [], [])[0]:
        with own.accept()[0] as caller:
            if os.fork() == 0:
                message, (output, errors), _, _ = socket.recv_fds(caller, 2**16, 2)
                os.dup2(output, 1)
                os.dup2(errors, 2)
                sys.argv = json.loads(message)
                if sys.argv[0] != "-c":  # which asks whether PyTorch is there
                    runpy.run_path(sys.argv[0], run_name="__main__")
                os._exit(0)
