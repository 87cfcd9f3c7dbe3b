"""Runs one command as two workers on loopback, and prints each one's exit code and output."""

import json
import os
import subprocess
import sys

CLUSTER = {"worker": ["127.0.0.1:23456", "127.0.0.1:23457"]}

if __name__ == "__main__":
    processes = [
        subprocess.Popen(
            sys.argv[1:],
            env=os.environ
            | {
                "TF_CONFIG": json.dumps(
                    {"cluster": CLUSTER, "task": {"type": "worker", "index": n}}
                )
            },
            stdout=subprocess.PIPE,
            text=True,
        )
        for n in range(2)
    ]
    outputs = [process.communicate()[0] for process in processes]
    print(json.dumps([[p.returncode, out] for p, out in zip(processes, outputs, strict=True)]))
