package launch

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
)

const (
	// maxPreamble bounds what a host may print before its agent is ready.
	maxPreamble = 1 << 20
	// maxUploads is one for each folder that the bootstrap may try.
	maxUploads = 5
	// firstPart is what a host gets when it first asks. Buffers on the way could take
	// the whole agent, so only its asking shows that a slow link makes progress.
	firstPart = 512 << 10
	// quickPart is how soon a host must ask again for the parts to grow, which saves round trips.
	quickPart = 500 * time.Millisecond
)

// Spawn runs a command on a host and returns its standard input and output.
// Close must unblock Read and Write.
type Spawn func(ctx context.Context, args []string) (io.ReadWriteCloser, error)

// Agent says which agent to start, and where it is kept.
type Agent struct {
	Source Source
	// Dir replaces the usual cache folders. See CheckDir.
	Dir string
	// Uploads limits how many hosts receive the agent at once.
	Uploads Gate
}

// CheckDir reports whether dir can be the value of tasker_agent_dir.
func CheckDir(dir string) error {
	rooted := dir == "" || dir == "~" || strings.HasPrefix(dir, "/") || strings.HasPrefix(dir, "~/")
	if !rooted || printable(dir) != dir {
		return fmt.Errorf("tasker_agent_dir is %q, want a path that starts with / or ~/ and has no control characters", dir)
	}
	return nil
}

// Start returns the standard input and output of a running agent. The context
// bounds only the start.
func (a Agent) Start(ctx context.Context, spawn Spawn) (io.ReadWriteCloser, error) {
	if err := CheckDir(a.Dir); err != nil {
		return nil, err
	}
	stream, err := a.start(ctx, spawn, "cached")
	if _, crashed := errors.AsType[crashError](err); crashed {
		// The cached file may have been damaged, or pruned a moment ago.
		return a.start(ctx, spawn, "fresh")
	}
	return stream, err
}

// crashError is the end of an agent that had not yet announced itself.
type crashError struct{ error }

func (a Agent) start(ctx context.Context, spawn Spawn, use string) (io.ReadWriteCloser, error) {
	process, err := spawn(ctx, bootstrapArgs(a.Source.ID(), a.Dir, use, hintOf(ctx)))
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = process.Close() })
	d := dialogue{Agent: a, in: bufio.NewReader(process), out: process}
	err = d.run(ctx)
	if !stop() {
		err = fmt.Errorf("starting the agent: %w", context.Cause(ctx))
	}
	if err != nil {
		_ = process.Close()
		return nil, err
	}
	return struct {
		io.Reader
		io.WriteCloser
	}{d.in, process}, nil
}

// dialogue is our side of the bootstrap. The host is not trusted.
type dialogue struct {
	Agent
	in  *bufio.Reader
	out io.Writer

	received int
	noise    Diagnostics // what login scripts printed
	last     string      // the bootstrap's last word
	payload  []byte
	unsent   []byte
	part     int       // the size of the last one
	partSent time.Time // and when that was
	uploads  int
	skipped  []string
}

func (d *dialogue) run(ctx context.Context) error {
	for {
		line, err := d.next()
		if err != nil {
			return d.ended(err)
		}
		word, rest, _ := strings.Cut(line, " ")
		switch {
		case word == "ready":
			return nil
		case word == "exec":
		case word == "need" && d.last == "":
			decoder, err := d.prepare(ctx, rest)
			if err != nil {
				return err
			}
			leave, err := d.Uploads.Enter(ctx)
			if err != nil {
				return err
			}
			defer leave()
			// A failed write shows in the next read, which knows the cause.
			_, _ = fmt.Fprintf(d.out, "%d %s\n", len(d.payload), decoder)
		case word == "send" && d.uploads < maxUploads:
			d.uploads, d.unsent = d.uploads+1, d.payload
		case word == "more" && len(d.unsent) > 0:
			Pause(ctx)() // This renews the deadline.
			d.sendPart()
		case word == "skip" && len(d.skipped) < maxUploads:
			d.skipped = append(d.skipped, printable(rest))
		case word == "lacks":
			return fmt.Errorf("the host has no %.20s on its PATH; the agent is delivered with sh and basic utilities, such as busybox has", printable(rest))
		case word == "fail":
			return fmt.Errorf("no folder on the host can hold the agent (%s); "+
				"set tasker_agent_dir to a writable folder from which programs may run", strings.Join(d.skipped, "; "))
		default:
			return fmt.Errorf("the host sent an unexpected %.40q while the agent was starting", word)
		}
		d.last = word
	}
}

func (d *dialogue) sendPart() {
	if d.part *= 4; time.Since(d.partSent) > quickPart {
		d.part = firstPart
	}
	d.part, d.partSent = min(d.part, len(d.unsent)), time.Now()
	_, _ = fmt.Fprintln(d.out, d.part)
	_, _ = d.out.Write(d.unsent[:d.part])
	d.unsent = d.unsent[d.part:]
}

// next returns the bootstrap's next line.
func (d *dialogue) next() (string, error) {
	var line []byte
	for {
		part, err := d.in.ReadSlice('\n')
		if d.received += len(part); d.received > maxPreamble {
			return "", errors.New("it printed more than 1 MiB; check the login scripts")
		}
		line = append(line, part...)
		if errors.Is(err, bufio.ErrBufferFull) {
			continue
		}
		if _, said, ok := bytes.Cut(line, []byte(marker)); ok && err == nil {
			return strings.TrimSpace(string(said)), nil
		}
		_, _ = d.noise.Write(line)
		if err != nil {
			return "", err
		}
		line = line[:0]
	}
}

// ended explains why the dialogue stopped early.
func (d *dialogue) ended(err error) error {
	_, exited := errors.AsType[*ExitError](err)
	if errors.Is(err, io.EOF) {
		exited, err = true, errors.New("the command ended")
	}
	switch {
	case d.last == "exec" && exited:
		return crashError{fmt.Errorf("the agent does not run on this host: %w", err)}
	case d.last != "":
		return fmt.Errorf("delivering the agent: %w", err)
	case exited && d.noise.String() != "":
		return fmt.Errorf("cannot run sh on the host: %w, after printing: %s", err, &d.noise)
	}
	return &ShellError{err}
}

// ShellError means that the bootstrap never ran.
type ShellError struct{ Err error }

func (e *ShellError) Error() string { return "cannot run sh on the host: " + e.Err.Error() }
func (e *ShellError) Unwrap() error { return e.Err }

// prepare fetches the agent that the host asked for, and returns the program
// that is to decode it there.
func (d *dialogue) prepare(ctx context.Context, request string) (decoder string, err error) {
	defer Pause(ctx)()
	words := strings.Fields(request)
	if len(words) != 3 {
		return "", errors.New("cannot tell the host's platform: uname -sm gave no answer")
	}
	platform, err := platformOf(words[0], words[1])
	if err != nil {
		return "", err
	}
	binary, err := d.Source.Binary(ctx, platform)
	if err != nil {
		return "", err
	}
	d.payload = binary.Data
	switch {
	case !binary.Gzipped:
		return "cat", nil
	case words[2] == "gzip":
		return "gzip", nil
	}
	r, err := gzip.NewReader(bytes.NewReader(binary.Data))
	if err == nil {
		d.payload, err = io.ReadAll(r)
	}
	return "cat", err
}
