"""`streamdrift run`, marked at its first events and whenever it is sent SIGURG.

Faust takes both of the user signals for itself.
"""

import signal

from benchmarks.speed.contenders.harness import Meter, job, mark
from streamdrift.cli import cli
from streamdrift.decoding import Decoder

meter, decode = Meter(), Decoder.decode


def counted(decoder, values, *arguments):
    meter.arrived(len(values))
    return decode(decoder, values, *arguments)


Decoder.decode = counted
signal.signal(signal.SIGURG, lambda *_: mark(meter.events))
cli(["run", job.monitor, "--log-level", "warning"])
