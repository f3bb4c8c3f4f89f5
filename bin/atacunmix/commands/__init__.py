"""One module per command: argument parsing and file writing. `cli.py` finds them by file name."""
