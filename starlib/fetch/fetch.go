// Package fetch has the module that brings a host's file to the controller.
package fetch

import (
	"context"
	"crypto/sha1"
	"encoding/hex"
	"fmt"
	"io"
	"path"
	"strings"
	"sync"

	"github.com/tasker/tasker/runtime/module"
	"github.com/tasker/tasker/starlib/host/files"
)

type params struct {
	Src              string `arg:"src,positional,required" doc:"The file on the host."`
	Dest             string `arg:"dest,required" doc:"A folder on the controller, in which the file becomes HOST/SRC. A relative path starts beside the calling file."`
	Flat             bool   `arg:"flat" doc:"dest is the file itself or, if it ends in a slash, its folder."`
	FailOnMissing    bool   `arg:"fail_on_missing" default:"true" doc:"If False, a missing src is no failure."`
	ValidateChecksum bool   `arg:"validate_checksum" doc:"Fail if src no longer has the content that arrived, as with a log that is being written."`
}

type result struct {
	File     string `out:"file" doc:"The file on the host."`
	Dest     string `out:"dest,optional" doc:"The file on the controller."`
	Checksum string `out:"checksum,optional,late" doc:"Its SHA-1."`
}

// Modules returns fetch.
func Modules() []*module.Module {
	return []*module.Module{module.Prepared(module.PreparedSpec[params, params, result]{
		Name:    "fetch",
		Doc:     "Copies a file from the host to the controller. A new copy is no more readable than the original.",
		Example: `fetch("/etc/hostname", dest = "collected")`,
		Prepare: func(_ context.Context, c module.Controller, a params) (params, error) {
			if a.Dest == "" || path.IsAbs(a.Dest) || a.Dest[0] == '~' {
				return a, nil
			}
			here, err := c.Find(".")
			a.Dest = files.Join(path.Clean(here), a.Dest)
			return a, err
		},
		Step:     module.Step[params, result]{Name: "fetch", Plan: plan},
		Confined: module.Always[params],
	})}
}

func plan(ctx context.Context, h *module.Host, a params, r *result) (_ []module.Change, err error) {
	remote := files.NewPlan(ctx, h)
	if r.File, err = remote.Expand(a.Src); err != nil {
		return nil, err
	}
	info, err := remote.Stat(r.File)
	switch {
	case err != nil:
		return nil, err
	case info == nil && a.FailOnMissing:
		return nil, module.Missing("%s does not exist on the host; pass fail_on_missing = False to go on without it", r.File)
	case info == nil:
		h.Say("%s does not exist", r.File)
		return nil, nil
	case !info.IsRegular():
		return nil, fmt.Errorf("%s is not a file; to fetch a folder, list it with find", r.File)
	}
	local := files.NewPlan(ctx, &module.Host{Reader: h.Controller, CheckMode: h.CheckMode, WantDiff: h.WantDiff})
	if r.Dest, err = a.destination(local, h.Name, r.File); err != nil {
		return nil, err
	}
	if err := local.MakeFolders(files.Parent(r.Dest), files.Wanted{}); err != nil {
		return nil, err
	}
	id, err := h.Controller.Identity()
	if err != nil {
		return nil, err
	}
	w := files.Write{Path: r.Dest, Wanted: files.Wanted{Initial: new(info.Perm&0o066&^id.Umask | 0o600)}}
	w.FromMarked = sync.OnceValue(func() bool { return module.Marked(h.Reader, r.File) })
	if w.Old, err = local.Lstat(r.Dest); err != nil {
		return nil, err
	}
	if err := attachSource(&w, h, r.File, info.Size); err != nil {
		return nil, err
	}
	if a.ValidateChecksum {
		validate(&w, h, r.File)
	}
	_, err = local.Write(w, &r.Checksum)
	// A copy that was there already has the mark too, and asking it costs no round trip.
	if module.Marked(h.Controller, r.Dest) || len(local.Changes) > 0 && w.FromMarked() {
		h.SummedSecret()
	}
	for i, change := range local.Changes {
		local.Changes[i] = change.OnController()
	}
	return local.Changes, err
}

// destination keeps every name below dest, since src may come from the host.
func (a params) destination(local *files.Plan, host, src string) (string, error) {
	dest, err := local.Expand(a.Dest)
	src = path.Clean("/" + src)
	switch {
	case err != nil:
		return "", err
	case a.Flat && strings.HasSuffix(a.Dest, "/"):
		return files.Join(dest, path.Base(src)), nil
	case a.Flat:
		return dest, nil
	case host == "" || host == "." || host == ".." || strings.Contains(host, "/"):
		return "", fmt.Errorf("the host's name %q cannot name a folder; pass flat = True", host)
	}
	return files.Join(dest, host+src), nil
}

// validate has the host hash its file once that has arrived, and before the old copy is replaced.
func validate(w *files.Write, h *module.Host, src string) {
	open := w.Open
	if open == nil {
		open = w.Content.Open
	}
	w.Open = func(ctx context.Context, r module.Reader) (io.ReadCloser, error) {
		body, err := open(ctx, r)
		arrived := sha1.New()
		return files.Watched(body, arrived, func() error {
			now, err := module.Digest(h.Reader, src, "sha1")
			if err == nil && now != hex.EncodeToString(arrived.Sum(nil)) {
				err = fmt.Errorf("%s changed on the host while it was being fetched", src)
			}
			return err
		}), err
	}
}

// attachSource reads a small file at once, and streams a large one.
func attachSource(w *files.Write, h *module.Host, src string, size int64) (err error) {
	if size <= module.MaxDiff {
		data, err := module.ReadFile(h, src)
		w.Content = module.Bytes(data)
		return err
	}
	w.Content = module.Content{Size: size, Unknown: true}
	w.Open = func(context.Context, module.Reader) (io.ReadCloser, error) { return h.Open(src) }
	if w.Old != nil && w.Old.Size == size {
		w.Content.Sum, err = module.Digest(h.Reader, src, "sha1")
	}
	return err
}
