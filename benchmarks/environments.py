"""The peers' own virtual environments, installed from PyPI on first use.

They live in `.cache/peers`, or in the folder that STREAMDRIFT_PEERS names. uv installs them if it
is on the path, and pip otherwise. `python -m benchmarks.environments [PEER...]` installs ahead.
"""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# What streamdrift itself runs on, so that no stream processor loses by an older library.
_STREAMING = ["numpy==2.4.6", "orjson==3.13.0"]

REQUIREMENTS = {
    "nannyml": ["nannyml==0.13.1", "statsmodels==0.14.6"],
    "whylogs": ["whylogs==1.6.4", "numpy<2", "pandas<2.3", "pyarrow<21"],
    "evidently": ["evidently==0.7.23", "pandas<2.3", "pyarrow"],
    "servers": ["mlserver==1.7.0", "mlserver-sklearn==1.7.1", "mlflow==3.19.0"],
    # No peer: this one embeds the texts that the peers are compared on.
    "minilm": ["onnxruntime==1.32.0", "tokenizers==0.22.2", "huggingface_hub==1.33.0"],
    "bytewax": [
        "bytewax[kafka]==0.21.1",
        "confluent-kafka==2.16.2",
        "protobuf==7.37.1",
        *_STREAMING,
    ],
    "quix": ["quixstreams==3.28.0", *_STREAMING],
    # Faust's default driver does not import with later versions of aiokafka.
    "faust": ["faust-streaming==0.15.3", "aiokafka==0.12.0", *_STREAMING],
}

NO_TELEMETRY = {
    "NML_DISABLE_USAGE_LOGGING": "1",
    "DO_NOT_TRACK": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "WHYLOGS_NO_ANALYTICS": "1",
}


def python(peer):
    """Return the interpreter of a peer's environment, installing it if need be."""
    cache = Path(os.environ.get("STREAMDRIFT_PEERS") or ROOT / ".cache" / "peers")
    cache.mkdir(parents=True, exist_ok=True)
    folder, wanted = cache / peer, "\n".join(REQUIREMENTS[peer])
    interpreter, receipt = folder / "bin" / "python", folder / "requirements.txt"
    with (cache / f"{peer}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not receipt.exists() or receipt.read_text() != wanted:
            print(f"Installing {peer} in {folder}", file=sys.stderr)
            subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
            install = [interpreter, "-m", "pip", "install", "--disable-pip-version-check"]
            if uv := shutil.which("uv"):
                install = [uv, "pip", "install", "--compile-bytecode", "--python", interpreter]
            subprocess.run([*install, "--quiet", *REQUIREMENTS[peer]], check=True)
            receipt.write_text(wanted)
    return interpreter


def variables():
    """Return the environment for a peer's process: no telemetry, and `benchmarks` importable."""
    return os.environ | NO_TELEMETRY | {"PYTHONPATH": str(ROOT)}


def run(peer, module, *arguments):
    """Run a module, such as `benchmarks.peers.x`, in a peer's environment. Return its output."""
    command = [python(peer), "-m", module, *map(str, arguments)]
    return subprocess.run(
        command, env=variables(), stdout=subprocess.PIPE, text=True, check=True
    ).stdout


if __name__ == "__main__":
    for name in sys.argv[1:] or REQUIREMENTS:
        print(python(name))
