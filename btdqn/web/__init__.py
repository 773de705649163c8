"""The local web app."""

import os
import socket
from contextlib import suppress

from btdqn.errors import BtdqnError, extra

HOST = "127.0.0.1"


def serve(folder: str | os.PathLike[str] = ".", port: int = 5000) -> None:
    """Run the app on this machine until Ctrl-C. Port 0 takes any free one."""
    with extra("web"):
        import uvicorn

        from btdqn.web.app import make_app

    app = make_app(folder)
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise BtdqnError(
            f"Cannot use port {port}: {os.strerror(error.errno or 0)}. Choose another with --port."
        ) from error
    with listener, suppress(KeyboardInterrupt):
        print(f"Serving {folder} at http://{HOST}:{listener.getsockname()[1]} (Ctrl-C stops it)", flush=True)
        uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=3)).run([listener])
