"""Runs a user's program under the real `python`, watches it, and can cut it short without harm.

The `supervisor` starts the program with `startup` on its path, so that every Python process of the
run begins with a `probe`. A probe copies a file into the `journal` before the process changes it,
records PyTorch once that is imported, and keeps a current report in the `channel`. The supervisor
can therefore kill the whole run at any moment, put the files back, and still report.

Nothing here imports PyTorch by itself: a script may set variables before it does.
"""
