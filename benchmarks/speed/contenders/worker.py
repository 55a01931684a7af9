"""`streamdrift run`, marked at its first events and whenever it is sent SIGURG.

Faust takes both of the user signals for itself.
"""

import signal
import sys

from benchmarks.speed.contenders.harness import job, mark
from streamdrift.cli import main
from streamdrift.decoding import Decoder

decode, events = Decoder.decode, 0


def counted(decoder, values, *arguments):
    """Leave out the first batch, in which a decoder imports its library and fetches its schema."""
    global events
    decoded = decode(decoder, values, *arguments)
    if values and not events:
        mark(len(values))
    events += len(values)
    return decoded


Decoder.decode = counted
signal.signal(signal.SIGURG, lambda *_: mark(events))
sys.argv[1:] = "run", job.monitor, "--log-level", "warning"
main()
