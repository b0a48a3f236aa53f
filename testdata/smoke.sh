#!/bin/sh
# Pipes smoke.jsonl through the binary, with a scripted Hermes behind it, and checks each reply.
# Usage: testdata/smoke.sh [BINARY]
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
binary=${1:-$root/bin/buzz-hermes-acp}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

go build -C "$root" -o "$work/standin" ./cmd/buzz-hermes-acp/internal/dev/standin
env -i PATH="$PATH" HOME="$work" "$work/standin" "$binary" <"$root/testdata/smoke.jsonl" >"$work/replies"

passed=0 failed=0
expect() {
	if grep -Eq "$2" "$work/replies"; then
		passed=$((passed + 1)) && echo "ok    $1"
	else
		failed=$((failed + 1)) && echo "FAIL  $1"
	fi
}
expect initialize '"id":1,"result":.*"protocolVersion":2'
expect session '"id":2,"result":.*"sessionId":"smoke"'
expect model '"id":3,"result"'
expect text 'agent_message_chunk.*"text":"pong"'
expect prompt '"id":4,"result":.*"stopReason":"end_turn"'
expect cancel '"id":6,"result":.*"stopReason":"cancelled"'
expect 'unknown model' '"id":7,"error":.*no-such-model'

echo "$passed passed, $failed failed"
[ "$failed" -eq 0 ] || { cat "$work/replies" && exit 1; }
