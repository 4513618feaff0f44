# The functions of the long-lived shell. They report as utilities do: a status,
# and a message that ends in the text of an errno. Starting processes is most of
# what a run costs a host, so they start as few as they can.

# ef_job ID COMMAND... runs in the background. It answers on descriptor 3, in
# lines short enough for a pipe to keep whole among those of other jobs.
ef_job() {
	ef_id=$1
	shift
	ef_errors=$({
		{
			(
				read -r ef_pid ef_rest </proc/self/stat
				echo "$ef_mark $ef_id pid $ef_pid" >&3
				exec 2>&4 3>&- 4>&-
				"$@"
			)
			echo "$ef_mark $ef_id status $?" >&3
		} | ef_send out
	} 4>&1; echo .)
	[ "$ef_errors" = . ] || printf %s "${ef_errors%.}" | ef_send err
	echo "$ef_mark $ef_id end" >&3
}

# ef_task is ef_job for a command that has no output and is never killed.
ef_task() {
	ef_id=$1
	shift
	ef_errors=$(
		exec 2>&1 >/dev/null 3>&-
		"$@"
	)
	echo "$ef_mark $ef_id status $?" >&3
	[ -z "$ef_errors" ] || printf %s "$ef_errors" | ef_send err
	echo "$ef_mark $ef_id end" >&3
}

# A query has one output, so a program that fails runs again for its complaint.
ef_instant() {
	"$@" 2>/dev/null && return
	ef_status=$?
	# That status of id says that the user does not exist.
	[ "$1 $ef_status" = "id 1" ] || "$@" 2>&1 >/dev/null
	return $ef_status
}

# Not with read, which makes a system call for every byte.
ef_send() {
	for ef_line in $(base64 -w 2048); do echo "$ef_mark $ef_id $1 $ef_line" >&3; done
}

# The machine's own ETCD_* variables would be read by an etcd that is only asked
# for its version.
ef_exec() {
	case $1 in
	*=*) exec "$@" ;; # env would take it for a variable
	*) exec env -i PATH="$PATH" LC_ALL=C "$@" ;;
	esac
}

# ef_absent PATH says that PATH is not there, if so, with no process to ask. A test
# cannot tell why it failed, and dash's word for a failed open covers ENOTDIR too,
# so it takes both.
ef_absent() {
	ef_up=$1
	until [ -e "$ef_up" ] || [ -z "$ef_up" ]; do
		[ -L "$ef_up" ] || [ "$ef_up" = "${ef_up%/*}" ] && return 1
		ef_up=${ef_up%/*}
	done
	[ "$ef_up" != "$1" ] && [ -d "$ef_up/" ] && ! true <"$1"
}

ef_stat() {
	! ef_absent "$1" && stat -c '%f %s %u %g %Z %z' -- "$1" && if [ -L "$1" ]; then readlink -- "$1"; fi
}

# ef_stats PATH... prints a line for each, and then one for each link among them.
ef_stats() {
	ef_found=
	for ef_name; do ef_absent "$ef_name" 2>/dev/null || ef_found=yes; done
	[ -z "$ef_found" ] || stat -c '%f %s %u %g %Z %z' -- "$@"
	for ef_name; do
		shift
		[ -n "$ef_found" ] || ef_absent "$ef_name"
		[ ! -L "$ef_name" ] || set -- "$@" "$ef_name"
	done
	# busybox's readlink takes one name.
	[ $# = 0 ] || readlink -- "$@" 2>/dev/null || for ef_name; do readlink -- "$ef_name" || return; done
}

# Pipes and devices could be read for ever.
ef_regular() {
	[ -f "$1" ] && return
	! ef_absent "$1" && stat -L -- "$1" >/dev/null && echo "not a regular file" >&2
	return 1
}

ef_read() { ef_regular "$1" && cat -- "$1"; }

# ef_reads PATH... prints a line for each, which is empty for a regular file, and
# then those files under head's headings.
ef_reads() {
	for ef_name; do
		shift
		ef_regular "$ef_name" && echo && set -- "$@" "$ef_name"
	done
	[ $# = 0 ] || head -v -c 1000000000000 -- "$@"
}

ef_remove() { ef_absent "$1" 2>/dev/null || exec rm -rf -- "$1"; }

ef_digest() { ef_regular "$1" && exec sha256sum -- "$1"; }

ef_list() {
	[ -d "$1" ] && [ -r "$1" ] && [ -x "$1" ] || { ! ef_absent "$1" && stat -- "$1/." >/dev/null && ls -- "$1" >/dev/null; } || return
	for ef_name in "$1"/* "$1"/.[!.]* "$1"/..?*; do
		if [ -e "$ef_name" ] || [ -L "$ef_name" ]; then printf '%s\000' "${ef_name##*/}"; fi
	done
}

# ef_access PATH MODE OWNER
ef_access() {
	if [ -n "$3" ]; then chown -- "$3" "$1" || return; fi
	chmod -- "$2" "$1"
}

# The mkdir of uutils can lose a race for a parent, and does not say what is in the way.
ef_mkdirs() { mkdir -p -- "$1" 2>/dev/null || mkdir -p -- "$1" || { stat -- "$1/." 2>&1 | grep 'Not a directory' >&2; false; }; }

ef_parents() { [ -d "${1%/*}/" ] || ef_mkdirs "${1%/*}"; }

# ef_mkdir PATH MODE OWNER
ef_mkdir() {
	[ -d "$1" ] || { ef_parents "$1" && (umask 077 && ef_mkdirs "$1"); } && ef_access "$@"
}

# The long-lived shell calls this before it starts a job, so that all jobs inherit the answer.
ef_find_sync() { : "${ef_sync_version:=$(sync --version 2>&1 </dev/null 9>&-)}"; }

# ef_sync PATH [exec] flushes a file or a directory. The sync of uutils needs -d for that,
# and would else flush every filesystem, etcd's too.
ef_sync() {
	ef_find_sync
	case $ef_sync_version in
	*GNU* | *BusyBox*) $2 sync -- "$1" ;;
	*) $2 sync -d -- "$1" ;;
	esac
}

# ef_rename FROM TO is the last thing that a job does, and returns only if the rename fails.
ef_rename() { mv -fT -- "$1" "$2" && ef_sync "${2%/*}/" exec; }

# Between filesystems mv would copy, which is not atomic.
ef_move() {
	if [ "${1%/*}" != "${2%/*}" ]; then
		ef_devices=$(stat -L -c %d -- "${1%/*}/" "${2%/*}/") || return
		[ "${ef_devices%%[!0-9]*}" = "${ef_devices##*[!0-9]}" ] || { echo "rename: Invalid cross-device link" >&2; return 1; }
	fi
	ef_rename "$1" "$2"
}

# ef_link TARGET PATH TEMPORARY
ef_link() {
	ef_parents "$2" && ln -s -- "$1" "$3" || return
	# mv refuses to replace a file with a link to that same file.
	if [ -f "$2" ] && [ ! -L "$2" ] && [ "$3" -ef "$2" ]; then rm -f -- "$2"; fi
	# The mv of uutils and busybox takes a link to a directory for the directory.
	if [ -L "$2" ] && [ -d "$2" ]; then
		mv -fT -- "$3" "$2" 2>/dev/null && { ef_sync "${2%/*}/"; return; }
		rm -f -- "$2"
	fi
	ef_rename "$3" "$2" || { rm -f -- "$3"; return 1; }
}

# ef_write PATH TEMPORARY MODE OWNER COMMAND... replaces PATH with what COMMAND
# writes. It also removes what a loss of power left of earlier attempts.
ef_write() {
	ef_path=$1 ef_new=$2 ef_mode=$3 ef_owner=$4
	shift 4
	ef_parents "$ef_path" || return
	for ef_old in "${ef_new%-*}"-????????; do
		[ -f "$ef_old" ] && ef_time=$(stat -c %Y -- "$ef_old" 2>/dev/null) &&
			[ $(($(date +%s) - ef_time)) -gt 60 ] && rm -f -- "$ef_old"
	done
	umask 077
	trap '' HUP PIPE
	set -C
	"$@" >"$ef_new" && ef_access "$ef_new" "$ef_mode" "$ef_owner" && ef_sync "$ef_new" &&
		ef_rename "$ef_new" "$ef_path" && return
	rm -f -- "$ef_new"
	return 1
}

# The shell's printf does not say why a write failed, so cat is then made to.
# shellcheck disable=SC2059
ef_print() {
	printf -- "$1" 2>/dev/null && return
	printf -- "$1" | cat
	return 1
}

# ef_receive TRAILER copies standard input. A cut connection looks like its end,
# so only the trailer shows that all of it came.
ef_receive() {
	cat || return
	[ "$(tail -c ${#1} -- "$ef_new")" = "$1" ] || { echo "the upload was cut short" >&2; return 1; }
	ef_size=$(stat -c %s -- "$ef_new") && truncate -s $((ef_size - ${#1})) -- "$ef_new"
}

# ef_become UID GID COMMAND... runs a command, detached, as a user that may have no account.
# No one program does that everywhere, and some take these options in another sense.
ef_become() {
	ef_uid=$1 ef_gid=$2
	shift 2
	for ef_way in "setpriv --reuid=$ef_uid --regid=$ef_gid --clear-groups" "nsenter -S $ef_uid -G $ef_gid" \
		"chroot --userspec=+$ef_uid:+$ef_gid --groups= --skip-chdir /"; do
		# shellcheck disable=SC2086
		[ "$($ef_way /bin/sh -c 'echo $(id -u) $(id -G)' 2>/dev/null)" != "$ef_uid $ef_gid" ] || exec setsid $ef_way "$@"
	done
	echo "none of setpriv, nsenter and chroot can switch to user $ef_uid" >&2
	return 1
}

# ef_spawn LOG DIR PROGRAM SCRIPT LAUNCHER... hands SCRIPT to a detached shell
# through a pipe, since it holds the environment.
ef_spawn() {
	ef_log=$1 ef_script=$4
	ef_parents "$ef_log" && (umask 077 && : >>"$ef_log") && cd -- "${2:-/}" || return
	ef_program=$(command -v -- "$3") && [ -x "$ef_program" ] ||
		{ echo "$3 is not a program" >&2; return 127; }
	shift 4
	("$@" true) || return
	exec >>"$ef_log" 2>&1
	printf %s "$ef_script" | "$@" env -i /bin/sh -s "$ef_program" &
}
