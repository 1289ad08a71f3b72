#!/usr/bin/env bash
# Points the branch `student`, or the one named, at one commit that holds only copies for Colab.
# Their scripts land in `notebooks/examples`, where those copies' links point.
set -euo pipefail
branch=${1:-student}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
python "$(dirname "$0")/colab_copies.py" "$branch" "$work/tree/notebooks"
# An index of its own leaves the checkout as it is.
export GIT_INDEX_FILE="$work/index"
git --work-tree="$work/tree" add --all
commit=$(git -c user.name="Autograd Clinic" -c user.email=autograd-clinic@example.invalid \
  commit-tree "$(git write-tree)" -m "Publish the $branch copies of $(git rev-parse --short HEAD)")
git branch --force "$branch" "$commit"
