package pymodule

import (
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/tasker/tasker/internal/host/forkserver"
	"github.com/tasker/tasker/internal/host/launch"
	"github.com/tasker/tasker/internal/host/system"
	"github.com/tasker/tasker/runtime/module"
)

//go:embed tasker_module.py
var parentFiles embed.FS

// A parent is the Python that forks for the calls with the same interpreter, core and start-up variables.
type parent struct {
	turn    launch.Gate // A call can give up waiting for it, if a warm-up hangs.
	server  *forker
	path    string
	binary  os.FileInfo
	retired []*forker // They may still have children.
}

type parentKey string

func (p *parent) Close() error {
	var errs []error
	for _, server := range append(p.retired, p.server) {
		if server != nil {
			errs = append(errs, server.Close())
		}
	}
	return errors.Join(errs...)
}

// usable is false once Python has ended, or a task has upgraded it.
func (p *parent) usable() bool {
	if p.server == nil || p.server.Ended() {
		return false
	}
	now, err := os.Stat(p.path)
	return err == nil && os.SameFile(now, p.binary) && now.ModTime().Equal(p.binary.ModTime())
}

// startupEnv lists the variables that have their effect as Python starts.
func startupEnv(env map[string]string) []string {
	entries := []string{}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if slices.ContainsFunc([]string{"PYTHON", "PYENV_", "PY_SAX_PARSER=", "LD_", "DYLD_", "OPENSSL_", "LC_", "LANG=", "PATH=", "HOME="}, func(prefix string) bool {
			return strings.HasPrefix(name+"=", prefix)
		}) {
			entries = append(entries, name+"="+env[name])
		}
	}
	return entries
}

// AffectsStart reports whether a task's variables need a Python of their own.
func AffectsStart(env map[string]string) bool { return len(startupEnv(env)) > 0 }

func (c call) server(ctx context.Context) (*forker, error) {
	core, env := c.store.path(c.Shared[0]), startupEnv(c.env)
	key := parentKey(fmt.Sprintf("%q %q %s", c.Interpreters, env, core))
	p, _ := module.Cached(c.host.Cache, key, func() (*parent, error) { return &parent{turn: make(launch.Gate, 1)}, nil })
	leave, err := p.turn.Enter(ctx)
	if err != nil {
		return nil, err
	}
	defer leave()
	if p.usable() {
		return p.server, nil
	}
	p.retired, p.server = append(p.retired, p.server), nil
	_, err = c.firstInterpreter(ctx, func(python []string) (err error) {
		if p.binary, err = os.Stat(python[0]); err != nil {
			return err
		}
		p.path = python[0]
		server, err := forkserver.Start(ctx, forkserver.Options{
			Python: python, Env: env, Oldest: c.Oldest, Files: parentFiles, Entry: "tasker_module", Settings: map[string]string{"core": core},
		})
		if err == nil {
			p.server = newForker(server)
		}
		return err
	})
	return p.server, err
}

// firstInterpreter gives the first of the call's interpreters that try accepts.
func (c call) firstInterpreter(ctx context.Context, try func(command []string) error) ([]string, error) {
	var absent, broken []string
	for _, command := range c.Interpreters {
		path, err := system.LookPath(command[0], c.env)
		if err == nil {
			_, err = os.Stat(path)
		}
		if err != nil {
			absent = append(absent, command[0])
			continue
		}
		command = append([]string{path}, command[1:]...)
		if err = try(command); err == nil || ctx.Err() != nil {
			return command, err
		}
		if line := fmt.Sprintf("%s: %v", path, err); !slices.Contains(broken, line) {
			broken = append(broken, line)
		}
	}
	if absent != nil {
		broken = append(broken, "not found: "+strings.Join(absent, ", "))
	}
	return nil, fmt.Errorf("the host has no Python that can run this module; install one, or set ansible_python_interpreter\n%s", strings.Join(broken, "\n"))
}

func (c call) forked(ctx context.Context) (launcher, error) {
	server, err := c.server(ctx)
	if err != nil {
		return nil, err
	}
	orders, err := json.Marshal(map[string]any{"env": c.env, "root": c.root, "name": c.Entry})
	return func(ctx context.Context, host module.Reader) (module.Output, error) {
		out, secrets, err := server.run(ctx, host, string(orders)+"\n"+c.arguments())
		for _, secret := range secrets {
			c.host.Secret(secret)
		}
		return out, err
	}, err
}
