"""A signal ends a command even while Python cannot run its handler."""

import signal
import subprocess
import sys
import time

# This hash holds the main thread in one call for hours, as a compiler can.
STUCK = """
import hashlib
from remixmatch_tf.support import signals
with signals.ending_even_if_stuck(), signals.deferred_signals():
    print(flush=True)
    hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1, 2**10)
"""


def test_a_second_signal_ends_a_process_that_is_stuck_in_a_library():
    with subprocess.Popen([sys.executable, "-c", STUCK], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            for _ in range(2):
                time.sleep(0.5)
                assert process.poll() is None
                process.send_signal(signal.SIGTERM)
            assert process.wait(30) == 128 + signal.SIGTERM
        finally:
            process.kill()
