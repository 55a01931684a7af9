"""Proposing a monitor from a look at the data."""

from streamdrift.files.proposal.proposing import Proposal, propose, propose_for_events
from streamdrift.files.proposal.sampling import SAMPLE_ROWS

__all__ = ["SAMPLE_ROWS", "Proposal", "propose", "propose_for_events"]
