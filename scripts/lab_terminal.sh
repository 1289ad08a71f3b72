#!/usr/bin/env bash
# The terminal of `make lab`. It inherits a PATH that starts with the course's environment, and reads
# no start-up file, since one could put another `python` first.
root=$(cd "$(dirname "$0")/.." && pwd)
# JupyterLab opens it beside the notebook, and the lessons' commands start at the top.
[ "$PWD" -ef "$root/notebooks" ] && cd "$root"
export PS1='(clinic) \w\$ ' BASH_SILENCE_DEPRECATION_WARNING=1
exec bash --norc
