// Package python asks the user's own Ansible, on the controller, for what only it can
// know or do. tasker ships none of Ansible's code.
//
// A [Request] names a function in the folder tasker_helper. To add a kind of request, add
// a function there. Python starts with the first request that the cache cannot answer.
// One process imports Ansible, and the requests run in forks of it.
package python

import (
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/tasker/tasker/internal/host/forkserver"
	"github.com/tasker/tasker/runtime/module"
)

//go:embed tasker_helper/*.py
var helperFiles embed.FS

// JSON is text that is JSON as Python reads and writes it, on one line.
type JSON string

// Decode is json.Unmarshal.
func (j JSON) Decode(into any) error { return json.Unmarshal([]byte(j), into) }

// Encode is json.Marshal, but leaves [JSON] as it is.
func Encode(v any) (JSON, error) {
	if text, ok := v.(JSON); ok {
		return text, nil
	}
	text, err := json.Marshal(v)
	return JSON(text), err
}

// A Request is a call of one of the helper's functions.
type Request struct {
	// Function is such as "modules.describe", for describe in modules.py.
	Function string
	// Args are its arguments by name: an object as [JSON], or what json.Marshal makes one of.
	Args any
	// Roles are the folders, the strongest first, whose library and plugin folders are searched before the plan's.
	Roles []string
	// Answer answers protocol.ask, on the goroutine of the request, and gives what Args may be.
	// It may make requests itself. Its error ends the request, and is returned as it is.
	Answer func(question string, about JSON) (any, error)
	// Warn is told of Ansible's warnings. It may be nil.
	Warn func(text string)
	// Alone gives the request a process that no other uses, and lets it take its time.
	Alone bool
	// Nested says that an Answer function makes it. It then needs no turn, as the request that waits for it has one.
	Nested bool
}

// ErrForbidden is the error of every request to an [Ansible] that is Forbidden.
var ErrForbidden = errors.New("this needs Ansible's Python, which is not started without --run-programs")

// An Error is an exception that a request ended with.
type Error string

func (e Error) Error() string { return string(e) }

// Ansible is the user's installation, as one run sees it. It is safe for concurrent use.
type Ansible struct {
	// Forbidden keeps Python from starting, since it would import the project's plugins. Set it before any request.
	Forbidden bool

	planDir string
	// turns limits how many requests compete for the processors, and with that the number of forks.
	turns chan struct{}
	once  module.Cache
	cache *cache

	mu   sync.Mutex
	idle []*worker
}

// New starts nothing. planDir is absolute, or empty if the plan is on no disk.
func New(planDir string) *Ansible {
	return &Ansible{planDir: planDir, turns: make(chan struct{}, runtime.GOMAXPROCS(0)), cache: newCache()}
}

// Close ends the processes. No request may be running.
func (a *Ansible) Close() error {
	for _, w := range a.idle {
		w.close()
	}
	a.idle = nil
	return a.once.Close()
}

// Do runs a request. If ctx ends, so do its process and those that it started.
func (a *Ansible) Do(ctx context.Context, r Request) (JSON, error) {
	return a.do(ctx, r, &notes{})
}

// longTurn is how long a request may keep others waiting. After that it is taken to be
// waiting itself: for a network, or for a request that its Answer function made.
const longTurn = 250 * time.Millisecond

func (a *Ansible) do(ctx context.Context, r Request, told *notes) (JSON, error) {
	server, err := a.server(ctx)
	if err != nil {
		return "", err
	}
	folders := a.Folders(r.Roles)
	var w *worker
	if !r.Alone && !r.Nested {
		select {
		case a.turns <- struct{}{}:
		case <-ctx.Done():
			return "", ctx.Err()
		}
		endTurn := sync.OnceFunc(func() { <-a.turns })
		defer endTurn()
		defer time.AfterFunc(longTurn, endTurn).Stop()
	}
	if !r.Alone {
		w = a.takeIdle(folders)
	}
	if w == nil {
		if w, err = newWorker(ctx, server, folders); err != nil {
			return "", err
		}
	}
	value, err := w.do(ctx, r, told)
	if r.Alone || w.spoilt {
		w.close()
	} else {
		a.keepIdle(w)
	}
	return value, err
}

func (a *Ansible) takeIdle(folders []string) *worker {
	a.mu.Lock()
	defer a.mu.Unlock()
	for i, w := range slices.Backward(a.idle) {
		if slices.Equal(w.folders, folders) {
			a.idle = slices.Delete(a.idle, i, i+1)
			return w
		}
	}
	return nil
}

const maxIdle = 16

func (a *Ansible) keepIdle(w *worker) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.idle = append(a.idle, w); len(a.idle) > maxIdle {
		a.idle[0].close()
		a.idle = a.idle[1:]
	}
}

// Folders gives the roles and the plan's own folder. It leaves out those that hold nothing for Ansible, so that most roles share their processes and answers.
func (a *Ansible) Folders(roles []string) []string {
	type key string
	folders := []string{}
	for _, dir := range append(slices.Clip(roles), a.planDir) {
		has, _ := module.Cached(&a.once, key(dir), func() (bool, error) { return holdsPlugins(dir), nil })
		if has && !slices.Contains(folders, dir) {
			folders = append(folders, dir)
		}
	}
	return folders
}

func holdsPlugins(dir string) bool {
	entries, _ := os.ReadDir(dir) // What cannot be read holds none.
	return slices.ContainsFunc(entries, func(e os.DirEntry) bool {
		isPlugins, _ := filepath.Match("*_plugins", e.Name())
		return isPlugins || e.Name() == "library" || e.Name() == "module_utils"
	})
}

// started keeps a failure too, so that each host does not wait for the same one.
type started struct {
	server *forkserver.Server
	err    error
}

func (s started) Close() error {
	if s.server == nil {
		return nil
	}
	return s.server.Close()
}

func (a *Ansible) server(ctx context.Context) (*forkserver.Server, error) {
	type key struct{}
	python, err := a.interpreter(ctx)
	if err != nil {
		return nil, err
	}
	s, err := module.Cached(&a.once, key{}, func() (started, error) {
		server, err := forkserver.Start(ctx, forkserver.Options{
			Python: python, Oldest: 9, Files: helperFiles, Entry: "tasker_helper", Settings: map[string]string{"plan_dir": a.planDir, "bytecode_dir": a.cache.bytecodeDir()},
		})
		if err != nil {
			err = fmt.Errorf("cannot load Ansible with %s: %w", python[0], err)
		}
		return started{server, err}, ctx.Err()
	})
	return s.server, errors.Join(err, s.err)
}
