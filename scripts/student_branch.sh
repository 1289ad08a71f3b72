#!/usr/bin/env bash
# Points the branch `student` at one commit that holds only the students' copies of the notebooks.
# Their scripts land in `notebooks/examples`, where those copies' links point.
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
autograd-clinic lessons --student "$work/tree/notebooks"
# An index of its own leaves the checkout as it is.
export GIT_INDEX_FILE="$work/index"
git --work-tree="$work/tree" add --all
commit=$(git -c user.name="Autograd Clinic" -c user.email=autograd-clinic@example.invalid \
  commit-tree "$(git write-tree)" -m "Publish the students' copies of $(git rev-parse --short HEAD)")
git branch --force student "$commit"
