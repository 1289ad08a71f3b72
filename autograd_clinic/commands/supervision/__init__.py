"""Runs a user's program under the real `python`, watches it, and keeps it off the user's files.

The `supervisor` prepares a `workspace`, and starts the program there with `startup` on its path, so
that every Python process of the run begins with a `monitor`. A monitor `redirect`s the process's
writes to the `scratch` folder, records PyTorch once that is imported, and keeps a current report in
the `status_dir`. The supervisor can therefore kill the run at any moment.

A monitor runs in the user's Python, so it needs only the standard library, PyTorch and NumPy. It
does not import PyTorch by itself: a script may set variables before it does.
"""
