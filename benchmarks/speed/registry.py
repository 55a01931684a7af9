"""As much of a schema registry as the benchmark needs: schemas by id, as static files."""

import json
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

FRAME = b"\0\0\0\0\1"  # What a message of the schema with the id 1 starts with.


class _Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def serve_schema(folder, kind, schema):
    """Serve one schema on loopback, and yield the registry's URL."""
    path = folder / "schemas" / "ids" / "1"
    path.parent.mkdir(parents=True)
    path.write_text(json.dumps({"schemaType": kind, "schema": schema}))
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Quiet, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
