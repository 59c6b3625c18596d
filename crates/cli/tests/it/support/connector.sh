#!/bin/sh
# An Airbyte source that prints what a test has prepared in the folder that its config names:
#   catalog      the CATALOG message
#   N.name       a stream's name, as JSON
#   N.messages   its messages. A state says "N:L": the first L lines have been read
#   fail-after   if present, the read fails after this many lines
set -eu

command=$1
state=/dev/null
shift
while [ $# -ge 2 ]; do
    case $1 in
        --config) folder=$(sed -n 's/.*"folder": *"\([^"]*\)".*/\1/p' "$2") ;;
        --catalog) catalog=$2 ;;
        --state) state=$2 ;;
    esac
    shift 2
done

read_streams() {
    for name in "$folder"/*.name; do
        grep -qFf "$name" "$catalog" || continue
        stream=${name%.name}
        done_lines=$(sed -n "s/.*\"${stream##*/}:\([0-9]*\)\".*/\1/p" "$state")
        if [ -n "$done_lines" ]; then
            tail -n "+$((done_lines + 1))" "$stream.messages"
        else
            # A first read is a snapshot, and has no deletes.
            grep -avF '"_ab_cdc_deleted_at":"' "$stream.messages" || true
        fi
    done
}

case $command in
    spec) echo '{"type":"SPEC","spec":{"connectionSpecification":{"type":"object"}}}' ;;
    check) echo '{"type":"CONNECTION_STATUS","connectionStatus":{"status":"SUCCEEDED"}}' ;;
    discover) cat "$folder/catalog" ;;
    read)
        if [ -e "$folder/fail-after" ]; then
            read_streams | head -n "$(cat "$folder/fail-after")"
            echo '{"type":"TRACE","trace":{"type":"ERROR","error":{"message":"the API went away"}}}'
            exit 1
        fi
        read_streams
        ;;
esac
