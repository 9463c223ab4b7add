package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tasker/tasker/internal/lab"
)

// hostWithSudo starts a server on which sudo is a shell script.
func hostWithSudo(t *testing.T, script string) *lab.SSHServer {
	t.Helper()
	server := lab.SSH(t, lab.SSHOptions{AccountOptions: lab.AccountOptions{Shell: "bash"}})
	for name, text := range map[string]string{".bashrc": "PATH=$HOME:$PATH", "sudo": "#!/bin/sh\n" + script} {
		if err := os.WriteFile(filepath.Join(server.Home, name), []byte(text), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	return server
}

func TestInterruptWhileSudoHangs(t *testing.T) {
	t.Parallel()
	server := hostWithSudo(t, "touch began; exec sleep 600")
	cmd := sshRun(t, server, "web1", printLogin, "-b")
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	waitForFiles(t, server.Home, "began")
	time.Sleep(time.Second) // Nothing shows that the call has arrived.
	interrupted := time.Now()
	_ = cmd.Process.Signal(os.Interrupt)
	_ = cmd.Wait()
	if took := time.Since(interrupted); took > 20*time.Second {
		t.Errorf("it took %v to stop", took)
	}
}

// Each refusal is a line in the host's log, and may be a mail to its administrator.
func TestAWarmUpAddsNoRefusal(t *testing.T) {
	t.Parallel()
	server := hostWithSudo(t, "echo >>tries; echo 'sudo: a password is required' >&2; exit 1")
	const call = `command(["true"], become = True)`
	var tries []int
	for _, body := range []string{call, `command(["true"]); ` + call} {
		outputOf(t, sshRun(t, server, "web1", "def main(): "+body), 2, "cannot become root with sudo: a password is required")
		log, _ := os.ReadFile(server.Home + "/tries")
		tries = append(tries, strings.Count(string(log), "\n"))
		_ = os.Remove(server.Home + "/tries")
	}
	if tries[0] != tries[1] {
		t.Errorf("sudo ran %d times for a first call, and %d times for a later one", tries[0], tries[1])
	}
}
