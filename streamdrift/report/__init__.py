"""Results and alerts as people see them: a page, a table in the terminal, and exports."""

from streamdrift.report.page import write_report
from streamdrift.report.timeline import Timeline

__all__ = ["Timeline", "write_report"]
