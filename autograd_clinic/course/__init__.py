"""The lessons' description, display, exercises and copies. Only this part imports `helpers`.

`catalogue` and `copies` import none of it, so the command works beside a user's `helpers.py`.
"""
