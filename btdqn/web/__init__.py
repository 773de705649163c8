"""The local web app."""

import os
import signal
import socket
import threading
from contextlib import ExitStack, suppress

from btdqn.errors import BtdqnError, extra, flag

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
            f"Cannot use port {port}: {os.strerror(error.errno or 0)}. Choose another with {flag('port')}."
        ) from error
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=3))
    with listener, suppress(KeyboardInterrupt), ExitStack() as stack:
        # A terminal that closes stops the app as Ctrl-C does, unless nohup has said otherwise.
        hangup = threading.current_thread() is threading.main_thread() and getattr(signal, "SIGHUP", None)
        if hangup and signal.getsignal(hangup) == signal.SIG_DFL:
            signal.signal(hangup, lambda *_: setattr(server, "should_exit", True))
            stack.callback(signal.signal, hangup, signal.SIG_DFL)
        print(f"Serving {folder} at http://{HOST}:{listener.getsockname()[1]} (Ctrl-C stops it)", flush=True)
        server.run([listener])
