package python

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tasker/tasker/runtime/module"
)

// Cached is [Ansible.Do] for a request whose answer depends only on its arguments, and on the
// files that it names with protocol.depends_on. While those stay the same, later runs start no
// Python for it. Within a run it is asked once, and callers share the value.
func Cached[T any](ctx context.Context, a *Ansible, r Request) (T, error) {
	value, _, err := CachedWithBytes[T](ctx, a, r)
	return value, err
}

// CachedWithBytes also gives what the function passed to protocol.attach.
func CachedWithBytes[T any](ctx context.Context, a *Ansible, r Request) (T, []byte, error) {
	type key string
	type outcome struct {
		value    T
		attached []byte
		err      error
	}
	args, err := Encode(r.Args)
	if err != nil {
		return *new(T), nil, err
	}
	name := fmt.Sprintf("%s %s %q", r.Function, args, a.Folders(r.Roles))
	o, err := module.Cached(&a.once, key(name), func() (o outcome, _ error) {
		var e entry
		if e, o.err = a.recall(ctx, name, r); o.err == nil {
			o.attached, o.err = e.attached, e.Value.Decode(&o.value)
		}
		return o, ctx.Err()
	})
	return o.value, o.attached, errors.Join(err, o.err)
}

func (a *Ansible) recall(ctx context.Context, name string, r Request) (entry, error) {
	python, err := a.interpreter(ctx)
	if err != nil {
		return entry{}, err
	}
	file := a.fileFor(python, name)
	if e, ok := a.cache.load(file); ok {
		return e, nil
	}
	var told notes
	began := time.Now()
	value, err := a.do(ctx, r, &told)
	e := entry{Value: value, attached: told.attached}
	if err == nil && file == a.fileFor(python, name) { // A task may have installed a collection meanwhile.
		a.cache.store(file, e, told.depends, began)
	}
	return e, err
}

// fileFor names an answer in the cache. Beyond [Ansible.Folders], the plan's folder bears on it only
// through its collections, so all plans that have none share their answers.
func (a *Ansible) fileFor(python []string, name string) string {
	collections := filepath.Join(a.planDir, "collections")
	if _, err := os.Stat(collections); err != nil || a.planDir == "" {
		collections = ""
	}
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%s %q %q %s", a.cache.surroundings(), python, collections, name)))
}

// A cache keeps answers on disk. One that cannot be read or written only costs time.
type cache struct {
	dir          string
	surroundings func() string
	stamps       sync.Map // path to stamp, as the run first saw it
	pruned       sync.Once
}

// An entry is stored as a line of JSON, and then the attached bytes.
type entry struct {
	Stamps map[string]string
	Value  JSON
	// Sum is the CRC of the bytes. It tells a file that a crash has damaged.
	Sum      uint32
	attached []byte
}

func newCache() *cache {
	c := &cache{surroundings: sync.OnceValue(surroundings)}
	if dir, err := os.UserCacheDir(); err == nil {
		c.dir = filepath.Join(dir, "tasker", "ansible")
	}
	return c
}

// bytecodeDir is where Python keeps what it compiles, or "" if there is no cache.
func (c *cache) bytecodeDir() string {
	if c.dir == "" {
		return ""
	}
	return filepath.Join(c.dir, "bytecode")
}

// surroundings sums up what any answer may depend on: the helper's code, the current folder and the environment.
func surroundings() string {
	sum := sha256.New()
	names, _ := fs.Glob(helperFiles, "*/*") // They are embedded.
	for _, name := range names {
		source, _ := helperFiles.ReadFile(name)
		sum.Write(source)
	}
	dir, _ := os.Getwd()
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return !slices.ContainsFunc([]string{"ANSIBLE_", "PYTHON", "PYENV_", "HOME="}, func(prefix string) bool { return strings.HasPrefix(entry, prefix) })
	})
	slices.Sort(env)
	fmt.Fprintf(sum, "%q %q", dir, env)
	return fmt.Sprintf("%x", sum.Sum(nil))
}

func (c *cache) load(file string) (e entry, ok bool) {
	data, err := os.ReadFile(filepath.Join(c.dir, file))
	data, e.attached, _ = bytes.Cut(data, []byte("\n"))
	if c.dir == "" || err != nil || json.Unmarshal(data, &e) != nil || e.Sum != crc32.ChecksumIEEE(e.attached) {
		return e, false
	}
	for path, then := range e.Stamps {
		now, known := c.stamps.Load(path)
		if !known {
			now, _ = stamp(path)
			c.stamps.Store(path, now)
		}
		if now != then {
			return e, false
		}
	}
	return e, true
}

// clockTick is the most by which a file's time may lag behind the clock.
const clockTick = 20 * time.Millisecond

func (c *cache) store(file string, e entry, paths []string, began time.Time) {
	e.Stamps, e.Sum = map[string]string{}, crc32.ChecksumIEEE(e.attached)
	for _, path := range paths {
		var changed time.Time
		// Python may have read what was there before.
		if e.Stamps[path], changed = stamp(path); changed.After(began.Add(-clockTick)) {
			return
		}
	}
	data, err := json.Marshal(e)
	if c.dir == "" || err != nil || os.MkdirAll(c.dir, 0o700) != nil {
		return
	}
	c.pruned.Do(c.prune)
	temp, err := os.CreateTemp(c.dir, "new")
	if err != nil {
		return
	}
	_, err = temp.Write(slices.Concat(data, []byte("\n"), e.attached))
	if errors.Join(err, temp.Close()) != nil || os.Rename(temp.Name(), filepath.Join(c.dir, file)) != nil {
		_ = os.Remove(temp.Name())
	}
}

// keptFor is how long an answer stays on disk. One that is still wanted is then asked for again.
const keptFor = 30 * 24 * time.Hour

func (c *cache) prune() {
	entries, _ := os.ReadDir(c.dir)
	for _, e := range entries {
		if info, err := e.Info(); err == nil && time.Since(info.ModTime()) > keptFor {
			_ = os.RemoveAll(filepath.Join(c.dir, e.Name()))
		}
	}
}

// stamp changes when a file does, or a folder's listing. For a file it also gives the time of its last change.
func stamp(path string) (string, time.Time) {
	var st unix.Stat_t
	if unix.Stat(path, &st) != nil {
		return "", time.Time{}
	}
	if st.Mode&unix.S_IFMT != unix.S_IFDIR {
		// Unlike the time of modification, this one cannot be set back.
		changed := time.Unix(st.Ctim.Unix())
		return fmt.Sprint(st.Size, st.Ino, changed.UnixNano()), changed
	}
	entries, _ := os.ReadDir(path)
	sum := sha256.New()
	for _, e := range entries {
		if e.Name() != "__pycache__" {
			fmt.Fprintf(sum, "%s/", e.Name())
		}
	}
	return fmt.Sprintf("%x", sum.Sum(nil)[:12]), time.Time{}
}
