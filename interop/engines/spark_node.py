"""Makes mounts, runs a command, and saves each mount's status.json. Start it under `unshare -m`.

Usage: spark_node.py MOUNTS_PICKLE STATUS_JSON COMMAND...
"""

import json
import pickle
import signal
import subprocess
import sys
from pathlib import Path

from lake import Mounts, mounted


def main(mounts: Mounts, status: Path, command: list[str]) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with mounted(mounts):
        child = subprocess.Popen(command)
        signal.signal(signal.SIGTERM, lambda *_: child.terminate())
        code = child.wait()
        by_table = {path.name: json.loads((path / ".icefs/status.json").read_bytes()) for path in mounts}
        status.write_text(json.dumps(by_table))
    return code


if __name__ == "__main__":
    sys.exit(main(pickle.loads(Path(sys.argv[1]).read_bytes()), Path(sys.argv[2]), sys.argv[3:]))
