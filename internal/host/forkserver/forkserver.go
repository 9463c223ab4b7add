// Package forkserver keeps a Python process that has done its slow imports, and
// forks it for each piece of work. A fork takes about a millisecond, where a new
// Python takes a hundred. Hosts use it for Ansible's modules, and the controller for
// Ansible's plugins.
package forkserver

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

//go:embed forkserver.py
var serverSource string

// Options say what to start.
type Options struct {
	// Python is the interpreter's path, and any arguments.
	Python []string
	Env    []string
	// Oldest is the least minor version of Python 3 that will do.
	Oldest int
	// Files holds Python modules, and Entry names one of them. Its prepare(settings) runs once.
	// Its serve(fds) runs in each child, and gives the exit status. If it has a before_fork(), that
	// runs in the server for each child.
	Files    fs.FS
	Entry    string
	Settings any
}

// A Server is the process that forks. It is safe for concurrent use.
type Server struct {
	control *net.UnixConn
	output  tail
	ended   chan struct{}
	// sources are the interpreter and the folders of its libraries, as they were. A missing one is nil.
	sources map[string]os.FileInfo
}

// startLimit bounds the wait for an interpreter that neither starts nor fails.
const startLimit = 2 * time.Minute

// Start returns once the server has prepared itself.
func Start(ctx context.Context, o Options) (*Server, error) {
	program, err := o.program()
	if err != nil {
		return nil, err
	}
	near, far, err := Pair()
	if err != nil {
		return nil, err
	}
	s := &Server{control: near, ended: make(chan struct{}), sources: map[string]os.FileInfo{}}
	cmd := exec.Command(o.Python[0], append(o.Python[1:len(o.Python):len(o.Python)], "-", o.Entry)...)
	cmd.Env, cmd.ExtraFiles = o.Env, []*os.File{far}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(program), &s.output, &s.output
	// In a session of its own, Ctrl-C reaches it only through tasker.
	cmd.SysProcAttr, cmd.WaitDelay = &syscall.SysProcAttr{Setsid: true}, 100*time.Millisecond
	err = cmd.Start()
	_ = far.Close()
	if err != nil {
		_ = near.Close()
		return nil, err
	}
	go func() {
		defer close(s.ended)
		_ = cmd.Wait() // ProcessState has the status.
	}()

	ctx, cancel := context.WithTimeoutCause(ctx, startLimit, fmt.Errorf("it did not start within %v", startLimit))
	defer cancel()
	spare := context.AfterFunc(ctx, func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_ = near.Close()
	})
	defer spare()
	var folders []string
	if err := json.NewDecoder(near).Decode(&folders); err == nil && spare() {
		for _, path := range append(folders, cmd.Path) {
			s.sources[path], _ = os.Stat(path)
		}
		return s, nil
	}
	_ = s.Close()
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return nil, s.Explain(cmd.ProcessState.String())
}

// program is what Python reads from its standard input. Any version can parse it, and so say that it is too old.
func (o Options) program() (string, error) {
	files := map[string]string{}
	err := fs.WalkDir(o.Files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		source, err := fs.ReadFile(o.Files, name)
		files[name] = string(source)
		return err
	})
	if err != nil {
		return "", err
	}
	orders, err := json.Marshal(map[string]any{"files": files, "entry": o.Entry, "settings": o.Settings})
	// The current folder is taken off the path, since a json.py in it would be imported.
	return fmt.Sprintf(`import sys
sys.path[:] = filter(None, sys.path)
if sys.version_info < (3, %[1]d): sys.exit("it is Python %%d.%%d, and 3.%[1]d or later is needed" %% sys.version_info[:2])
exec(compile(%[2]s, "forkserver.py", "exec"))
main(%[3]s)
`, o.Oldest, strconv.QuoteToASCII(serverSource), strconv.QuoteToASCII(string(orders))), err
}

// Explain gives the last line that Python printed, which for a traceback is its cause, or else the fallback.
func (s *Server) Explain(fallback string) error {
	if line := s.output.lastLine(); line != "" {
		return errors.New(line)
	}
	return errors.New(fallback)
}

// Outdated reports whether Python has been upgraded, or a library installed or removed, since the server started.
func (s *Server) Outdated() bool {
	for path, then := range s.sources {
		now, _ := os.Stat(path)
		if (now == nil) != (then == nil) || now != nil && (!os.SameFile(now, then) || !now.ModTime().Equal(then.ModTime())) {
			return true
		}
	}
	return false
}

// Ended reports whether the process is gone.
func (s *Server) Ended() bool {
	select {
	case <-s.ended:
		return true
	default:
		return false
	}
}

// Close stops the children that are left, and waits for the server to end.
func (s *Server) Close() error {
	err := s.control.Close()
	<-s.ended
	return err
}

// A Child is a fork of the server, in a session of its own.
type Child struct {
	PID    int
	server *Server
	status *net.UnixConn
}

// Fork starts a child, whose serve function gets copies of the files.
func (s *Server) Fork(files ...*os.File) (*Child, error) {
	near, far, err := Pair()
	if err != nil {
		return nil, err
	}
	fds := []int{int(far.Fd())}
	for _, f := range files {
		fds = append(fds, int(f.Fd()))
	}
	c := &Child{server: s, status: near}
	_, _, err = s.control.WriteMsgUnix([]byte{0}, syscall.UnixRights(fds...), nil)
	_ = far.Close()
	if err == nil {
		_, err = fmt.Fscanln(near, &c.PID)
	}
	if err != nil {
		_ = near.Close()
		return nil, s.gone()
	}
	return c, nil
}

func (s *Server) gone() error {
	return fmt.Errorf("the Python process ended: %w", s.Explain("it may have been killed"))
}

// Wait gives the child's exit status, or minus the number of the signal that ended it. If ctx ends
// first, so does the child's process group. Each child must be waited for once.
func (c *Child) Wait(ctx context.Context) (code int, err error) {
	defer c.status.Close()
	spare := context.AfterFunc(ctx, func() { _ = c.status.CloseWrite() })
	_, err = fmt.Fscanln(c.status, &code)
	switch {
	case !spare():
		return code, ctx.Err()
	case err != nil:
		_ = syscall.Kill(-c.PID, syscall.SIGKILL) // Nobody else is left to stop it.
		return code, c.server.gone()
	}
	return code, nil
}

// Stop ends the child's process group, in place of [Child.Wait].
func (c *Child) Stop() {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	_, _ = c.Wait(ended) // It reports the cancellation.
}

// Pair returns two connected sockets: one to keep, and one for another process.
func Pair() (near *net.UnixConn, far *os.File, err error) {
	syscall.ForkLock.RLock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	own, far := os.NewFile(uintptr(fds[0]), "socket"), os.NewFile(uintptr(fds[1]), "socket")
	defer own.Close()
	conn, err := net.FileConn(own)
	if err != nil {
		_ = far.Close()
		return nil, nil, err
	}
	return conn.(*net.UnixConn), far, nil
}

// A tail keeps the last lines of what is written to it.
type tail struct {
	mu   sync.Mutex
	text []byte
}

const maxTail = 64 << 10

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.text = append(t.text, p...); len(t.text) > 2*maxTail {
		t.text = bytes.Clone(t.text[len(t.text)-maxTail:])
	}
	return len(p), nil
}

// lastLine gives nothing of a long line, since part of a secret would escape masking.
func (t *tail) lastLine() string {
	const maxLine = 2000
	t.mu.Lock()
	defer t.mu.Unlock()
	text := bytes.TrimSpace(t.text)
	if line := text[bytes.LastIndexByte(text, '\n')+1:]; len(line) <= maxLine {
		return string(line)
	}
	return ""
}
