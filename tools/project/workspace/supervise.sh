# Runs the command $0 with no input, in a process group of its own, and ends that group when the command ends,
# or when this shell or its parent is killed. Editors often kill only one of those two.
unset SUPERVISOR
# Only the command writes errors. This shell would add notices about its jobs, such as "[1] Done".
exec 3>&2 2>/dev/null
parent=$PPID
kill -0 "$parent" || parent=$$
set -m
"$BASH" -c "$0" </dev/null 2>&3 3>&- &
job=$!
{
	while kill -0 $$ && kill -0 "$parent"; do sleep 0.1; done
	kill -KILL -- "-$job"
} </dev/null >/dev/null 3>&- &
watch=$!
set +m
wait "$job"
status=$?
kill -KILL -- "-$job" "-$watch"
exit "$status"
