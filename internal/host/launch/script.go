package launch

import "strings"

const (
	// marker starts each line of the bootstrap's dialogue, and sets it apart
	// from whatever login scripts print.
	marker = "tasker-launch: "
	// announceVar tells an agent that the bootstrap started it, and whether it
	// was "cached" or is "new". After a space comes the hint.
	announceVar  = "TASKER_LAUNCH"
	agentPrefix  = "agent-"
	uploadPrefix = "upload-"
)

// bootstrap finds or receives the agent and executes it. Its arguments are the
// agent's id, the tasker_agent_dir or "", "cached" or "fresh", and the hint. It says:
//
//	exec                    the agent is about to start; it then says "ready" itself
//	lacks PROGRAM           the agent cannot be received
//	need OS MACHINE DECODER the reply is the line "SIZE DECODER"
//	send                    an upload begins
//	more                    the reply is the line "PART" and its next PART bytes
//	skip FOLDER: CAUSE      the next folder is tried
//	fail                    no folder is left
//
// With the agent cached, it runs only shell built-ins on Linux 6.1 and later.
// Nothing is sent unasked, so head may read ahead; the last cat drains an
// upload that could not be stored. The lines are joined with spaces,
// because csh cannot quote a newline.
const bootstrap = `
id=$1; dir=$2; use=$3; hint=$4;
say() { printf "%s-launch: %s\n" tasker "$*"; };
mine() { [ -O "$1" ] && ! [ -h "$1" ]; };
run() { say exec; export ` + announceVar + `="$1 $hint"; exec "$d/$a"; };
cached() { mine "$d" && mine "$d/$a" && [ -f "$d/$a" ] && [ -s "$d/$a" ] && [ -x "$d/$a" ]; };
parts() { r=$n; while [ $r -gt 0 ]; do say more >&3; read -r p || exit 1; head -c $p; r=$((r - p)); done; };
skip() { rm -f "$t" 2>/dev/null; t=; say skip "$d: $1"; };
if [ -r /proc/sys/kernel/arch ] && read -r m </proc/sys/kernel/arch; then s=Linux;
else m=$(uname -sm); s=${m%% *}; m=${m##* }; fi;
a=` + agentPrefix + `$id-$s-$m;
u=tasker-${LOGNAME:-${USER:-$(id -u)}};
case $dir in
"") set -- "/var/tmp/$u" "${TMPDIR:-/tmp}/$u" ${XDG_RUNTIME_DIR:+"$XDG_RUNTIME_DIR/$u"} "/dev/shm/$u";
  if [ -O "$HOME" ]; then set -- "${XDG_CACHE_HOME:-$HOME/.cache}/tasker/agents" "$@"; fi;;
/*) set -- "$dir/$u";;
*) set -- "$HOME${dir#?}/$u";;
esac;
for d; do
  if cached; then if [ "$use" = cached ]; then run cached; fi; rm -f "$d/$a"; fi;
done;
for p in cat chmod head mkdir mktemp mv rm wc; do command -v $p >/dev/null || { say lacks $p; exit 1; }; done;
z=cat; if command -v gzip >/dev/null; then z=gzip; fi;
say need "$s" "$m" $z;
read -r n z || exit 1;
if [ "$z" = gzip ]; then z="gzip -dc"; fi;
t=; trap "rm -f \"\$t\"; exit 1" HUP INT TERM PIPE;
for d; do
  if cached; then run cached; fi;
  (umask 077; mkdir -p "$d") 2>/dev/null || { skip "cannot be created"; continue; };
  mine "$d" || { skip "is a link or belongs to another user"; continue; };
  chmod 700 "$d" 2>/dev/null && t=$(mktemp "$d/` + uploadPrefix + `XXXXXX" 2>/dev/null) &&
  echo "#!/bin/sh" 2>/dev/null >"$t" || { skip "is read-only or full"; continue; };
  chmod 700 "$t" && "$t" </dev/null 2>/dev/null || { skip "does not allow programs to run (noexec)"; continue; };
  say send;
  { parts | { $z >"$t" 2>/dev/null; e=$?; cat >/dev/null; exit $e; }; } 3>&1 &&
  { [ "$z" != cat ] || [ $(wc -c <"$t") -eq "$n" ]; } &&
  mv -f "$t" "$d/$a" && run new;
  skip "is full";
done;
say fail; exit 1`

// bootstrapArgs returns the command that starts the agent.
func bootstrapArgs(id, dir, use, hint string) []string {
	return []string{"sh", "-c", strings.Join(strings.Fields(bootstrap), " "), "tasker", id, dir, use, hint}
}

// ShellCommand writes args, which hold no newline, as a command that means the
// same to sh, csh and fish. Inside single quotes csh still expands "!" and fish
// still reads backslashes, so those go outside.
func ShellCommand(args []string) string {
	quoted := strings.NewReplacer(`'`, `'\''`, `\`, `'\\'`, `!`, `'\!'`)
	var b strings.Builder
	b.WriteString("exec")
	for _, arg := range args {
		b.WriteString(" '" + quoted.Replace(arg) + "'")
	}
	return b.String()
}
