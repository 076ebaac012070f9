"""Runs pkilint's commands in one process, since each takes a second to start.

Each line of standard input is a JSON list: a command's name and its arguments. Its report is one line of output.
"""

import importlib
import json
import sys

for line in sys.stdin:
    command, *arguments = json.loads(line)
    main = importlib.import_module(f"pkilint.bin.{command}").main
    main(["lint", "--format", "JSON", "--severity", "INFO", *arguments])
