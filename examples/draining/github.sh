#!/bin/sh
# Usage: github.sh drain|release ORGANIZATION LABEL RUNNER
# Takes from the runner a custom label that every job's `runs-on` asks for. Needs gh, jq, and a
# GH_TOKEN that may write the organization's self-hosted runners.
set -eu
action=$1 runners=orgs/$2/actions/runners label=$3 name=$4
mark=whyred-drained

found=$(gh api --method GET "$runners" -f name="$name")
runner=$(printf %s "$found" | jq --arg name "$name" '[.runners[] | select(.name == $name)][0]')
id=$(printf %s "$runner" | jq .id)

has() {
  printf %s "$runner" | jq -e --arg name "$1" \
    'any(.labels[]?; (.name | ascii_downcase) == ($name | ascii_downcase))' >/dev/null
}
add() { gh api --silent --method POST "$runners/$id/labels" -f "labels[]=$1"; }
remove() { gh api --silent --method DELETE "$runners/$id/labels/$1"; }

# The mark comes first and goes last, so a run that was cut short can be repeated.
case $action in
  drain)
    if has "$label"; then
      add "$mark"
      remove "$label"
    elif ! has "$mark"; then
      exit 3
    fi ;;
  release)
    if has "$mark"; then
      add "$label"
      remove "$mark"
    fi ;;
  *) exit 2 ;;
esac
