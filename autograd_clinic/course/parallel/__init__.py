"""Several training runs at once. `schedule` shares them out, and `parcel` carries one to a worker.

The kernel trains too. So curves grow from the first moment, the wait for a worker to start is
hidden, and a run that a worker cannot do faithfully is simply left to the kernel.
"""
