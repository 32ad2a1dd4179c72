"""Running `midcourse serve` as a process of its own."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager

from tests.proxy.provider import eventually

_ADDRESS = re.compile(r"running on (http://\S+)")


@contextmanager
def serve(flags, log, **environment):
    """Give the proxy's address. Its output goes to the file `log`."""
    command = [sys.executable, "-c", "from midcourse.cli import main; main()", "serve", "--port", "0", *flags]
    with (
        log.open("w") as output,
        subprocess.Popen(command, stdout=output, stderr=output, env=os.environ | environment) as process,
    ):
        try:
            eventually(lambda: process.poll() is not None or _ADDRESS.search(log.read_text()))
            assert process.poll() is None, log.read_text()
            yield _ADDRESS.search(log.read_text())[1]
        finally:
            process.terminate()
