"""Fit the loans examples' references on made-up credit applications, and send more of them."""

import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from streamdrift.config import load_monitor
from streamdrift.demo.applications import live_stream, write_sample
from streamdrift.kafka.sending import Sender

HERE = Path(__file__).parent


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_sample(Path(folder))
        for monitor in (HERE / "incomes.yaml", HERE / "loans.yaml"):
            fit = ["-m", "streamdrift", "fit", monitor, Path(folder, "reference.parquet")]
            subprocess.run([sys.executable, *fit], check=True)

    sender, playing = Sender(load_monitor(HERE / "loans.yaml")), None
    print("Sending. Now start a worker: faust -A topologies.retrain worker", flush=True)
    with suppress(KeyboardInterrupt):
        for act, events in live_stream():
            if act != playing:
                playing = act
                print(act.narration, flush=True)
            sender.send(events)
    sender.flush()


if __name__ == "__main__":
    main()
