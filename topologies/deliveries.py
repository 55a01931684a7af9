"""Regression with late labels. Start `python -m topologies.deliveries_sample` first."""

from pathlib import Path

from streamdrift.worker import App

app = App(Path(__file__).with_name("deliveries.yaml"))


@app.agent(app.alerts)
async def watch(alerts):
    async for alert in alerts:
        if alert.state == "firing" and alert.kind == "performance":
            print(f"Retrain {alert.monitor}. {alert.summary}", flush=True)
        elif alert.state == "firing" and alert.kind == "drift":
            print(f"The orders have changed. {alert.summary}", flush=True)
