"""A real Ray cluster of two nodes with a core each, on this machine's loopback."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

# Ray would take 127.0.0.1 to mean the address that this machine has on its network.
_HOST = "127.0.0.2"
_NODE = "--block --num-cpus=1 --num-gpus=0 --object-store-memory=100000000 --disable-usage-stats"
_NODE += " --include-log-monitor=false"


@contextmanager
def ray_cluster():
    """Yields its address."""
    with socket.socket() as probe:
        probe.bind((_HOST, 0))
        port = probe.getsockname()[1]
    nodes, address = [], f"{_HOST}:{port}"
    # Not pytest's folder, whose path is too long for a socket.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        head = ["--head", f"--port={port}", "--include-dashboard=false", f"--temp-dir={folder}"]
        head.append("--no-monitor")  # the autoscaler
        try:
            for flags in (head, [f"--address={address}"]):
                log = Path(folder, f"node{len(nodes)}.log")
                command = [
                    sys.executable,
                    "-um",
                    "ray.scripts.scripts",
                    "start",
                    *_NODE.split(),
                    f"--node-ip-address={_HOST}",
                    *flags,
                ]
                with log.open("w") as output:
                    nodes.append(
                        subprocess.Popen(
                            command, stdout=output, stderr=output, start_new_session=True
                        )
                    )
                while "Ray runtime started" not in log.read_text():
                    assert nodes[-1].poll() is None, log.read_text()
                    time.sleep(0.1)
            yield address
        finally:
            for node in reversed(nodes):
                with suppress(ProcessLookupError):
                    os.killpg(node.pid, signal.SIGKILL)
                node.wait()
