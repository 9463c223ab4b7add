package launch

import (
	"encoding/base64"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// keptAgents lets a few versions of tasker share a host without evicting each other.
	keptAgents = 4
	// abandonedAfter is how long an upload must have been idle to count as left behind.
	abandonedAfter = time.Hour
)

// Announce tells the side that started this agent that it runs. An agent calls
// it before it uses its standard output. A newly delivered agent also prunes
// the cache. Without the bootstrap it does nothing. It returns what [WithHint] was given.
func Announce() (hint []byte) {
	how, encoded, _ := strings.Cut(os.Getenv(announceVar), " ")
	if how == "" {
		return nil
	}
	_ = os.Unsetenv(announceVar)
	if how == "new" {
		prune(filepath.Dir(os.Args[0]))
	}
	leaveTerminal()
	// sudo keeps the folder of the user before, in which find and git fail if it is private.
	if unix.Access(".", unix.X_OK) != nil && os.Chdir(os.Getenv("HOME")) != nil {
		_ = os.Chdir("/")
	}
	_, _ = os.Stdout.WriteString(marker + "ready\n")   // If this fails, so does the protocol.
	hint, _ = base64.StdEncoding.DecodeString(encoded) // An agent can do without it.
	return hint
}

// AgentDir returns the private folder to which this program was delivered, or "" if it is no delivered agent.
func AgentDir() string {
	if dir, name := filepath.Split(os.Args[0]); filepath.IsAbs(dir) && strings.HasPrefix(name, agentPrefix) {
		return dir
	}
	return ""
}

// prune removes old agents and abandoned uploads. What it cannot remove does no harm.
func prune(dir string) {
	entries, _ := os.ReadDir(dir)
	var agents []fs.FileInfo
	for _, entry := range entries {
		info, err := entry.Info()
		switch {
		case err != nil:
		case strings.HasPrefix(entry.Name(), agentPrefix):
			agents = append(agents, info)
		case strings.HasPrefix(entry.Name(), uploadPrefix) && time.Since(info.ModTime()) > abandonedAfter:
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
	slices.SortFunc(agents, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, old := range agents[min(keptAgents, len(agents)):] {
		if old.Name() != filepath.Base(os.Args[0]) {
			_ = os.Remove(filepath.Join(dir, old.Name()))
		}
	}
}
