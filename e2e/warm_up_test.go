package e2e

import (
	"os"
	"path/filepath"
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
