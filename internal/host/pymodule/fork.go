package pymodule

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"net"
	"os"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/tasker/tasker/internal/host/forkserver"
	"github.com/tasker/tasker/internal/host/system"
	"github.com/tasker/tasker/runtime/module"
)

// A forker keeps one child ready, which is forked while the call before it still works.
type forker struct {
	*forkserver.Server
	busy sync.WaitGroup // with calls, and with children that are being forked or are exiting

	mu    sync.Mutex
	spare func() (fork, error)
}

// A fork runs one call. The function serve in tasker_module.py is the other end of its talk.
type fork struct {
	*forkserver.Child
	talk *net.UnixConn
}

func newForker(server *forkserver.Server) *forker {
	f := &forker{Server: server}
	f.replaceSpare()
	return f
}

// replaceSpare begins another fork, and returns the one before it.
func (f *forker) replaceSpare() func() (fork, error) {
	next := sync.OnceValues(func() (fork, error) {
		talk, far, err := forkserver.Pair()
		if err != nil {
			return fork{}, err
		}
		defer far.Close()
		child, err := f.Fork(far)
		if err != nil {
			_ = talk.Close()
		}
		return fork{child, talk}, err
	})
	f.busy.Go(func() { _, _ = next() }) // Whoever takes it gets the error.
	f.mu.Lock()
	defer f.mu.Unlock()
	last := f.spare
	f.spare = next
	return last
}

// take gives a child that has got the files for its output.
func (f *forker) take(stdout, stderr *os.File) (child fork, err error) {
	for range 2 { // Something may have killed the spare while it waited.
		if child, err = f.replaceSpare()(); err != nil {
			return child, err
		}
		if _, _, err = child.talk.WriteMsgUnix([]byte{0}, syscall.UnixRights(int(stdout.Fd()), int(stderr.Fd())), nil); err == nil {
			return child, nil
		}
		child.discard()
	}
	return child, f.Explain("a fork of Python ended before its call")
}

func (c fork) discard() {
	_ = c.talk.Close()
	c.Stop()
}

func (f *forker) Close() error {
	f.busy.Wait()
	if spare, err := f.spare(); err == nil {
		spare.discard()
	}
	return f.Server.Close()
}

// run has a child carry out the orders. It also gives what the module took for secret.
func (f *forker) run(ctx context.Context, host module.Reader, orders string) (out module.Output, secrets []string, err error) {
	var child fork
	var talking sync.WaitGroup
	out, err = system.Collect(ctx, host, func(stdout, stderr *os.File) (pid int, wait system.Waiter, err error) {
		if child, err = f.take(stdout, stderr); err != nil {
			child = fork{}
			return 0, nil, err
		}
		finished := make(chan int, 1)
		talking.Go(func() { secrets = child.converse(orders, finished) })
		return child.PID, func(ctx context.Context) (int, error) { return f.await(ctx, child, finished) }, nil
	})
	if child.talk != nil {
		_ = child.talk.SetDeadline(time.Now().Add(time.Second)) // A daemon that the module forked may hold the other end.
		talking.Wait()
		_ = child.talk.Close()
	}
	return out, secrets, err
}

// converse gives the orders and reads the answer: a line of JSON for each secret and, unless the child crashes, its exit status.
func (c fork) converse(orders string, finished chan<- int) (secrets []string) {
	_, _ = io.WriteString(c.talk, orders) // If this fails, so does the child.
	_ = c.talk.CloseWrite()
	lines := bufio.NewScanner(io.LimitReader(c.talk, module.MaxOutput))
	lines.Buffer(nil, module.MaxOutput)
	for lines.Scan() {
		if code, err := strconv.Atoi(lines.Text()); err == nil {
			finished <- code
			break
		}
		secrets = append(secrets, textOf(lines.Bytes()))
	}
	return secrets
}

// await takes a child's word that it has finished, since freeing its memory takes a fifth as long as a small module.
func (f *forker) await(ctx context.Context, child fork, finished <-chan int) (int, error) {
	// What a finished module has left running must outlive the call's context.
	untilFinished, stop := context.WithCancel(context.WithoutCancel(ctx))
	spare := context.AfterFunc(ctx, stop)
	defer spare()
	var code int
	var err error
	ended := make(chan struct{})
	f.busy.Go(func() {
		defer stop()
		defer close(ended)
		code, err = child.Wait(untilFinished)
	})
	select {
	case told := <-finished:
		if spare() {
			return told, nil
		}
		<-ended
	case <-ended:
	}
	return code, cmp.Or(ctx.Err(), err)
}
