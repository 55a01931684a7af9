"""An agent of your own, which acts on alerts, and a timer beside it."""

from pathlib import Path

from streamdrift.worker import App

app = App(Path(__file__).with_name("loans.yaml"))

# By incident, since an alert can come twice after a crash.
drifting: dict[str, list[str]] = {}


@app.agent(app.alerts)
async def watch(alerts):
    async for alert in alerts:
        if alert.state == "resolved":
            drifting.pop(alert.incident, None)
        elif alert.kind == "drift":
            features = sorted({name for finding in alert.findings for name in finding.features})
            drifting[alert.incident] = features
            print(f"Retrain {alert.monitor}: {', '.join(features)} moved.", flush=True)


@app.timer(60)
async def remind():
    for features in drifting.values():
        print(f"Still drifting: {', '.join(features)}.", flush=True)
