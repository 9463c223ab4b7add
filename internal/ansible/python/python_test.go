package python

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tasker/tasker/internal/lab"
)

// isolate keeps a test from the user's cache and configuration, and gives it a folder.
func isolate(t *testing.T) string {
	dir := t.TempDir()
	t.Setenv("XDG_CACHE_HOME", filepath.Join(dir, "cache"))
	t.Setenv("HOME", dir)
	t.Chdir(dir)
	return dir
}

func writeFile(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o755); err != nil {
		t.Fatal(err)
	}
	time.Sleep(2 * clockTick)
}

func TestAnswersLastUntilAFileChanges(t *testing.T) {
	lab.EachCore(t, func(t *testing.T, core lab.Core) {
		dir := isolate(t)
		python := filepath.Join(dir, "python")
		writeFile(t, python, fmt.Sprintf("#!/bin/sh\nprintf x >>%s/starts\nexec %s \"$@\"\n", dir, core.Python))
		writeFile(t, "json.py", "raise SystemExit('the current folder was searched')")
		t.Setenv(InterpreterVariable, python)
		check := func(interpreter, starts string) {
			t.Helper()
			a := New(dir)
			defer a.Close()
			i, err := a.Installation(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			if got, _ := os.ReadFile("starts"); i.Interpreter != interpreter || string(got) != starts {
				t.Fatalf("got %s after the starts %s, want %s after %s", i.Interpreter, got, interpreter, starts)
			}
		}
		check("auto", "x")
		check("auto", "x")

		stale := filepath.Join(newCache().dir, "stale")
		writeFile(t, stale, "")
		if err := os.Chtimes(stale, time.Time{}, time.Now().Add(-keptFor-time.Hour)); err != nil {
			t.Fatal(err)
		}
		writeFile(t, "ansible.cfg", "[defaults]\ninterpreter_python = /a\n")
		check("/a", "xx")
		if _, err := os.Stat(stale); err == nil {
			t.Error("an old answer was not pruned")
		}
	})
}

func TestACutAnswerIsNotUsed(t *testing.T) {
	c := &cache{dir: t.TempDir()}
	c.store("answer", entry{Value: "1", attached: []byte("a\nb")}, nil, time.Now())
	if e, ok := c.load("answer"); !ok || e.Value != "1" || string(e.attached) != "a\nb" {
		t.Fatalf("got %+v, %v", e, ok)
	}
	path := filepath.Join(c.dir, "answer")
	whole, _ := os.ReadFile(path)
	for size := range len(whole) {
		// After a crash, a file may also have its length and end in zeros.
		for _, zeros := range []int{0, len(whole) - size} {
			if err := os.WriteFile(path, append(whole[:size:size], make([]byte, zeros)...), 0o600); err != nil {
				t.Fatal(err)
			}
			if e, ok := c.load("answer"); ok {
				t.Errorf("%d of %d bytes and %d zeros gave %+v", size, len(whole), zeros, e)
			}
		}
	}
}

func TestQuestionsMayMakeRequests(t *testing.T) {
	t.Setenv(InterpreterVariable, lab.NewestCore(t).Python)
	a := New(isolate(t))
	defer a.Close()
	refusal := errors.New("no")
	var count func(ctx context.Context, n int, last error) (JSON, error)
	count = func(ctx context.Context, n int, last error) (JSON, error) {
		return a.Do(ctx, Request{Function: "protocol.ask", Args: map[string]any{"question": "count", "value": n},
			Answer: func(question string, about JSON) (any, error) {
				if n == 0 {
					return question + " " + string(about), last
				}
				return count(ctx, n-1, last)
			}})
	}
	if _, err := count(t.Context(), 1, refusal); err != refusal { //nolint:errorlint // It must come back as it is.
		t.Errorf("got %v, want the error of the answer", err)
	}
	// This is deeper than there are turns.
	a.turns = make(chan struct{}, 1)
	if got, err := count(t.Context(), 2, nil); got != `"count 0"` || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
	if _, err := a.Do(t.Context(), Request{Function: "protocol.nothing"}); !errors.As(err, new(Error)) {
		t.Errorf("got %v, want an exception", err)
	}
}

func TestFindingAnsible(t *testing.T) {
	dir := isolate(t)
	t.Setenv("PATH", dir)
	if _, err := New("").Installation(t.Context()); !errors.Is(err, ErrNoAnsible) {
		t.Errorf("got %v, want %v", err, ErrNoAnsible)
	}
	for script, want := range map[string]string{
		"#! /opt/bin/python3 -s\r\n": "[/opt/bin/python3 -s]",
		"#!/usr/bin/env python3\n":   "[python3]",
		"#!/bin/sh\necho '  python version = 3.9.1 (main) [GCC] (/a b/python)'": "[/a b/python]",
		"#!/bin/sh\nexit 127": "does not say which Python",
	} {
		writeFile(t, "ansible-playbook", script)
		if got := fmt.Sprint(findInterpreter(t.Context())); !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %s", script, got, want)
		}
	}
}
