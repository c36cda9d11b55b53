"""Types into `annal sql` through a terminal. Arguments: the binary, the server's URL, a home folder."""

import os
import pty
import select
import subprocess
import sys

binary, url, home = sys.argv[1:]


def converse(*turns):
    """Each turn is what to type and what must then appear."""
    ours, theirs = pty.openpty()
    environment = {"HOME": home, "TERM": "xterm"}
    shell = subprocess.Popen(
        [binary, "sql", "--url", url], stdin=theirs, stdout=theirs, stderr=theirs, env=environment
    )
    try:
        for typed, expected in [(b"", b""), *turns]:
            os.write(ours, typed)
            seen = b""
            while expected not in seen or b"annal> " not in seen.split(expected or b"\0")[-1]:
                assert select.select([ours], [], [], 30)[0], f"no {expected} in {seen}"
                seen += os.read(ours, 4096)
        os.write(ours, b"exit\r")
        assert shell.wait(30) == 0
    finally:
        shell.kill()


UP = b"\x1b[A"
converse((b"selec\r", b"line 1, column 1"), (b"count databases;\r", b"count(database)"))
converse((UP + UP + b"\r", b"count(database)"))
