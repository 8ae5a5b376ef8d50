#!/bin/sh
# Usage: slurm.sh drain|release NODE
# Needs sinfo and scontrol, as a Slurm administrator. The node's reason says whose drain it is.
set -eu
action=$1 node=$2

# One line for each of the node's partitions. Comparing the name also keeps out "ALL".
lines=$(sinfo --noheader --all --Node --nodes="$node" --format='%N|%E')
line=$(printf '%s\n' "$lines" | head -n 1)

case $action:$line in
  "drain:$node|none")
    scontrol update NodeName="$node" State=DRAIN Reason="whyred: $WHYRED_REASON" ;;
  "drain:$node|whyred: "*) ;;
  drain:*) exit 3 ;;
  # Unlike RESUME, this leaves a node that is down as it is.
  "release:$node|whyred: "*) scontrol update NodeName="$node" State=UNDRAIN ;;
  release:*) ;;
  *) exit 2 ;;
esac
