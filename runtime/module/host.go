package module

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/tasker/tasker/internal/base/bounded"
)

// MaxRead limits a file that is read into memory whole.
const MaxRead = bounded.Limit

// A Host is what a module sees of one call's target.
type Host struct {
	Reader
	CheckMode bool
	// WantDiff says whether diffs will be shown. If not, a costly one can be left empty.
	WantDiff bool
	// GivenSecret says that the call's content or arguments hold a secret, so that what it writes gets the mark; see [Marked].
	GivenSecret bool
	// Cache holds values for the run or, in the agent, for the connection; see [Cached].
	Cache *Cache

	// The rest is for modules on the controller, and nil in the agent.

	// Name is the inventory name of the host that the plan runs for, also when the call is delegated.
	Name string
	// Link is the connection, which is made when the Reader is first used.
	Link Link
	// Controller is the controller's own machine.
	Controller Reader
	// Progress shows a passing line of status on a terminal.
	Progress func(text string)

	outcome   *Outcome
	diffBytes int
	marks     []string
}

// A Link controls the connection to a host.
type Link interface {
	// Connect connects unless it is connected.
	Connect(ctx context.Context) error
	// Reset closes the connection. The next use makes a new one.
	Reset()
	// Local reports whether the host is the controller itself.
	Local() bool
	// ID differs between hosts, between users and after a Reset. Readers with
	// one ID dial alike and outlive their calls, so it suits keys of cached clients.
	ID() string
}

// Say sets the result's msg.
func (h *Host) Say(format string, args ...any) { h.outcome.Msg = fmt.Sprintf(format, args...) }

// Skip reports the task as skipped. The module must then change nothing.
func (h *Host) Skip(why string) { h.outcome.Skipped, h.outcome.Msg = true, why }

// Warn shows a warning with the task.
func (h *Host) Warn(format string, args ...any) {
	h.outcome.Warnings = append(h.outcome.Warnings, fmt.Sprintf(format, args...))
}

// Secret masks a value that the module came across, from this task's output on.
func (h *Host) Secret(value string) { h.outcome.Secrets = append(h.outcome.Secrets, value) }

// FromSecret says that the result and the diffs were made from a secret, in a way that masking cannot follow.
// What the plan reads of the result is then hidden, as under no_log.
func (h *Host) FromSecret() { h.outcome.FromSecret = true }

// SummedSecret says that the result's checksum and md5sum fields, at any depth, are of content that holds a secret.
// They are hidden, since they would let a reader try out passwords.
func (h *Host) SummedSecret() { h.outcome.SummedSecret = true }

// Provisional says that a preview's result rests on what an earlier call only
// predicted. Its empty late fields are then unknown, though this call changes nothing.
func (h *Host) Provisional() { h.outcome.Provisional = true }

// ReadFile reads a whole file, up to [MaxRead].
func ReadFile(r Reader, path string) ([]byte, error) {
	f, err := r.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return bounded.ReadAll(path, f)
}

// A Cache holds values that calls of one run share. Its zero value is ready.
type Cache struct {
	entries sync.Map // of *cacheEntry
}

type cacheEntry struct {
	mu    sync.Mutex
	built bool
	value any
}

// Cached returns the value of key, building it once however many hosts ask.
// Errors are not kept. As with context keys, give key a type of your own.
// A value that is an io.Closer is closed when the run ends.
func Cached[K comparable, V any](c *Cache, key K, build func() (V, error)) (V, error) {
	found, ok := c.entries.Load(key)
	if !ok {
		found, _ = c.entries.LoadOrStore(key, &cacheEntry{})
	}
	e := found.(*cacheEntry)
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.built {
		v, err := build()
		if err != nil {
			return v, err
		}
		e.built, e.value = true, v
	}
	v, _ := e.value.(V)
	return v, nil
}

// Close closes the values that can be closed. Nothing may use c meanwhile.
func (c *Cache) Close() error {
	var errs []error
	for _, e := range c.entries.Range {
		if closer, ok := e.(*cacheEntry).value.(io.Closer); ok {
			errs = append(errs, closer.Close())
		}
	}
	c.entries.Clear()
	return errors.Join(errs...)
}
