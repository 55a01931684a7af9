"""The core: batches in, events out. It does no I/O and reads no clock.

A `Summarizer` per input partition turns rows into `Partial` and `Progress` messages. One
`Evaluator` per monitor turns those messages into results and alerts.
"""

from streamdrift.engine.appraise import Appraiser
from streamdrift.engine.evaluate import Evaluator, Shelf
from streamdrift.engine.generation import Handover, generation
from streamdrift.engine.messages import Message, Partial, Progress, read_message
from streamdrift.engine.state import handover, supersede
from streamdrift.engine.summarize import Rejection, Summarizer
from streamdrift.engine.tally import Tally

__all__ = [
    "Appraiser",
    "Evaluator",
    "Handover",
    "Message",
    "Partial",
    "Progress",
    "Rejection",
    "Shelf",
    "Summarizer",
    "Tally",
    "generation",
    "handover",
    "read_message",
    "supersede",
]
