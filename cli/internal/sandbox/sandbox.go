// Package sandbox stands in for every machine that a plan could reach. A host
// is a folder, on which the real agent runs the confined modules. Commands and
// all other modules are answered by stubs, and nothing can be dialled.
package sandbox

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/tasker/tasker/internal/host/agent"
	"github.com/tasker/tasker/internal/host/system"
	"github.com/tasker/tasker/internal/host/wire"
	"github.com/tasker/tasker/runtime"
	"github.com/tasker/tasker/runtime/module"
	"github.com/tasker/tasker/starlib/host"
)

const (
	// Localhost names the controller, whose disk all hosts with a local connection share.
	Localhost = "localhost"
	// hostMark begins the name of each host's folder.
	hostMark = "@"
	// everyHost is the folder with which each host starts.
	everyHost = hostMark + "all"
)

// A World is the hosts of one test, over all its runs. It is set up between
// runs; what the runtime calls is safe for concurrent use.
type World struct {
	// LeftOut, if set, says which entries of a project are not copied into the world.
	LeftOut func(fs.DirEntry) bool

	dir       string
	lookupEnv func(string) (string, bool)
	accounts  accounts
	facts     []factRule
	outages   []outage

	mu    sync.Mutex
	disks map[string]func() (*disk, error)
	stubs []*Stub
	run   *Record
}

type outage struct {
	hosts Glob
	down  bool
}

// New returns a world below dir, an absolute path without links. That is also
// the controller's current folder, and lookupEnv is its environment.
func New(dir string, lookupEnv func(string) (string, bool)) *World {
	w := &World{dir: dir, lookupEnv: lookupEnv, disks: map[string]func() (*disk, error){}}
	w.Record()
	return w
}

// SetDown says whether the hosts that match a glob are unreachable.
func (w *World) SetDown(hosts string, down bool) {
	w.outages = append(w.outages, outage{NewGlob(hosts), down})
}

func (w *World) isDown(host string) bool {
	for _, o := range slices.Backward(w.outages) {
		if o.hosts.Matches(host) {
			return o.down
		}
	}
	return false
}

func (w *World) disk(name string) (*disk, error) {
	w.mu.Lock()
	if w.disks[name] == nil {
		w.disks[name] = sync.OnceValues(func() (*disk, error) {
			d := &disk{root: filepath.Join(w.dir, hostMark+strings.ReplaceAll(name, "/", "%2F"))}
			if name == Localhost {
				d.project = w.dir
			}
			return d, d.format(filepath.Join(w.dir, everyHost))
		})
	}
	open := w.disks[name]
	w.mu.Unlock()
	return open()
}

// forgetRemoved makes a host whose folder the script has removed a fresh one.
func (w *World) forgetRemoved(name string) {
	if open := w.disks[name]; open != nil {
		d, _ := open()
		if _, err := os.Lstat(d.root); err != nil {
			delete(w.disks, name)
		}
	}
}

// Files gives a host's files, as root sees them.
func (w *World) Files(host string) (module.Writer, error) {
	w.forgetRemoved(host)
	return w.login(runtime.Login{Host: host, Local: host == Localhost})
}

func (w *World) login(l runtime.Login) (*machine, error) {
	name := l.Host
	if l.Local {
		name = Localhost
	}
	d, err := w.disk(name)
	if err != nil {
		return nil, err
	}
	root := &machine{world: w, disk: d, host: l.Host, user: w.accounts.named("root"), dir: "/"}
	m, err := root.as(cmp.Or(l.User, "root"))
	if m.dir = m.user.Home; l.Local {
		m.dir = w.dir
	}
	return m, err
}

// Connect starts an agent on the host's folder.
func (w *World) Connect(_ context.Context, l runtime.Login) (io.ReadWriteCloser, error) {
	if w.isDown(l.Host) {
		return nil, errors.New("the test made the host unreachable")
	}
	m, err := w.login(l)
	if err != nil {
		return nil, err
	}
	config := m.agent(&m.disk.locks)
	config.Become = func(_ context.Context, b wire.Become) (io.ReadWriteCloser, error) {
		other, err := m.as(b.User)
		if err != nil {
			return nil, err
		}
		// It stands for another process, and takes the locks that its parent already holds.
		return agent.InProcess(other.agent(&agent.Locks{Canonical: m.disk.locks.Canonical})), nil
	}
	return agent.InProcess(config), nil
}

func (m *machine) agent(locks *agent.Locks) agent.Config {
	steps := agent.StepsOf(append(host.Modules(), m.factsModule()))
	return agent.Config{Steps: steps, Locks: locks, System: func(o system.Options) module.Writer {
		call := *m
		call.options = o
		return &call
	}}
}
