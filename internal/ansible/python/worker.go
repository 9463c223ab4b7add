package python

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"strings"

	"github.com/tasker/tasker/internal/base/bounded"
	"github.com/tasker/tasker/internal/host/forkserver"
)

// A worker is a fork of the helper, which runs one request at a time. protocol.py is its other end.
type worker struct {
	server  *forkserver.Server
	child   *forkserver.Child
	conn    *net.UnixConn
	lines   *bufio.Scanner
	folders []string
	// spoilt says that a request was broken off.
	spoilt bool
}

func newWorker(ctx context.Context, server *forkserver.Server, folders []string) (*worker, error) {
	near, far, err := forkserver.Pair()
	if err != nil {
		return nil, err
	}
	child, err := server.Fork(far)
	if _ = far.Close(); err != nil {
		_ = near.Close()
		return nil, err
	}
	w := &worker{server: server, child: child, conn: near, lines: bufio.NewScanner(near), folders: folders}
	w.lines.Buffer(nil, bounded.Limit)
	if _, err := w.do(ctx, Request{Function: "search.add_folders", Args: map[string]any{"paths": folders}}, &notes{}); err != nil {
		w.close()
		return nil, err
	}
	return w, nil
}

// close ends the worker, and the programs that it has started.
func (w *worker) close() {
	w.child.Stop()
	_ = w.conn.Close()
}

func (w *worker) send(word string, v any) error {
	text, err := Encode(v)
	if err == nil {
		_, _ = fmt.Fprintf(w.conn, "%s %s\n", word, text) // Reading the reply shows a failure.
	}
	return err
}

// notes are what a function tells besides its value.
type notes struct {
	depends  []string
	attached []byte
}

func (w *worker) do(ctx context.Context, r Request, told *notes) (JSON, error) {
	w.spoilt = true
	spare := context.AfterFunc(ctx, func() { _ = w.conn.Close() })
	defer spare()
	if r.Args == nil {
		r.Args = JSON("{}")
	}
	err := w.send(r.Function, r.Args)
	for err == nil && w.lines.Scan() {
		word, rest, _ := strings.Cut(w.lines.Text(), " ")
		var text string
		switch payload := JSON(rest); word {
		case "value":
			w.spoilt = !spare()
			return payload, nil
		case "error":
			if err = payload.Decode(&text); err == nil {
				w.spoilt = !spare()
				return "", Error(text)
			}
		case "warning":
			if err = payload.Decode(&text); err == nil && r.Warn != nil {
				r.Warn(text)
			}
		case "depends":
			var paths []string
			err = payload.Decode(&paths)
			told.depends = append(told.depends, paths...)
		case "attached":
			err = payload.Decode(&told.attached)
		default:
			err = w.answer(r, word, payload)
		}
	}
	switch {
	case err != nil:
		return "", err
	case ctx.Err() != nil:
		return "", ctx.Err()
	case w.lines.Err() == bufio.ErrTooLong: //nolint:errorlint // It is never wrapped.
		return "", fmt.Errorf("the answer from Ansible's Python is larger than %d MiB", bounded.Limit>>20)
	}
	return "", fmt.Errorf("the Python that runs Ansible's code ended: %w", w.server.Explain("it crashed or was killed"))
}

func (w *worker) answer(r Request, word string, about JSON) error {
	question, isQuestion := strings.CutPrefix(word, "?")
	if !isQuestion || r.Answer == nil {
		return fmt.Errorf("the helper sent a message that %s does not expect", r.Function)
	}
	answer, err := r.Answer(question, about)
	if err != nil {
		return err
	}
	return w.send("answer", answer)
}
