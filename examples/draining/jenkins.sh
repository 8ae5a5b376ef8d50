#!/bin/sh
# Usage: jenkins.sh drain|release AGENT
# Needs curl, jq, JENKINS_URL, and JENKINS_AUTH as USER:API_TOKEN for a user who may connect and
# disconnect agents. The agent's offline message says whose drain it is.
set -eu
action=$1 agent=$2
mark="Drained by whyred."

call() {
  path=$1
  shift
  # On standard input, the token stays out of the list of processes.
  printf 'user = "%s"\n' "$JENKINS_AUTH" |
    curl --config - --silent --show-error --fail --globoff "$@" "${JENKINS_URL%/}/computer/$path"
}

agents=$(call 'api/json?tree=computer[displayName,temporarilyOffline,offlineCauseReason]')
state=$(printf %s "$agents" | jq -r --arg agent "$agent" --arg mark "$mark" '
  .computer[] | select(.displayName == $agent)
  | if .temporarilyOffline | not then "online"
    elif .offlineCauseReason // "" | startswith($mark) then "ours"
    else "theirs" end')

case $action:$state in
  drain:online)
    # Some versions of Jenkins drop what comes before " : " in the message.
    reason=$(printf %s "$WHYRED_REASON" | tr -d :)
    call "$agent/toggleOffline" --data-urlencode "offlineMessage=$mark $reason" ;;
  drain:ours) ;;
  drain:*) exit 3 ;;
  release:ours) call "$agent/toggleOffline" --data '' ;;
  release:*) ;;
  *) exit 2 ;;
esac
