"""Installs a wheel as a worker would, apart from the checkout."""

import subprocess
import sys


def install(wheel, folder):
    options = ["--quiet", "--no-deps", "--no-index", "--no-compile", f"--target={folder}"]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, str(wheel)], check=True)
    return folder
