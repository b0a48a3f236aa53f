# Runs the command $0 with no input, in a process group of its own, and ends that group when the command ends,
# or when this shell or its parent is killed. Editors often kill only one of those two.
unset SUPERVISOR
parent=$PPID
kill -0 "$parent" 2>/dev/null || parent=$$
set -m
"$BASH" -c "$0" </dev/null &
job=$!
{
	while kill -0 $$ && kill -0 "$parent"; do sleep 0.1; done
	kill -KILL -- "-$job"
} </dev/null >/dev/null 2>&1 &
watch=$!
set +m
exec 2>/dev/null
wait "$job"
status=$?
kill -KILL -- "-$job" "-$watch"
exit "$status"
