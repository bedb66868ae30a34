"""The time and peak memory of a fresh process. Linux only."""

import subprocess
import sys
import time

# The kernel's own peak starts afresh at exec; the one that `wait4` reports includes the parent's.
PRINT_PEAK = """
import atexit, re
atexit.register(lambda: print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]))
"""
CLI = "from whitener_edge.cli.app import main; main()"


def measured(code, *arguments, folder=None):
    """Run Python code. Returns its seconds and its peak memory in MB."""
    started = time.perf_counter()
    command = [sys.executable, "-c", PRINT_PEAK + code, *map(str, arguments)]
    output = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout
    return time.perf_counter() - started, int(output.split()[-1]) * 1024 / 1e6


def cli(*arguments):
    return measured(CLI, *arguments)
