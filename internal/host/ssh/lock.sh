# The shell holds the machine's lock on descriptor 9, which nothing that it starts
# inherits. So the lock ends with the shell.

# ef_lock FILE HOLDER prints nothing if it has taken the lock, and else why not.
ef_lock() {
	command -v flock >/dev/null || { echo "flock is not installed"; return; }
	if [ -z "$ef_watchdog" ]; then
		umask 077
		true 2>/dev/null >>"$1"
		ef_status=$?
		umask 022
		[ $ef_status = 0 ] || { echo "cannot write $1: log in as root, or use sudo"; return; }
		exec 9>>"$1"
		if flock -n 9; then
			ef_locked=$1
			printf %s "$2" 2>/dev/null >"$1"
			trap ef_unlock EXIT
			ef_watch
			return
		fi
		exec 9>&-
	fi
	# The pause lets a holder that has just won sign the file.
	sleep 0.1
	echo "held $(head -c 4096 "$1" | base64 -w 0)"
}

# ef_watch ends the shell in 28 s, unless the lock is renewed or released first. Were
# the shell gone by then, its number might be another's.
ef_watch() {
	{
		exec >/dev/null 2>&1 3>&- 9>&-
		sleep 28 &
		trap 'kill $!; exit' TERM
		wait $!
		read -r ef_pid ef_name ef_state ef_parent ef_rest </proc/self/stat
		[ "$ef_parent" != $$ ] || kill -9 $$
	} &
	ef_watchdog=$!
}

ef_renew() { [ -z "$ef_watchdog" ] || { kill "$ef_watchdog"; ef_watch; }; }

ef_unlock() {
	[ -n "$ef_watchdog" ] || return 0
	kill "$ef_watchdog"
	ef_watchdog=
	true >"$ef_locked"
	# A job that has only just been forked still has the descriptor.
	flock -u 9
	exec 9>&-
}
