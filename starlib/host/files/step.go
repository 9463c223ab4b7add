package files

import (
	"context"
	"crypto/md5"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"

	"github.com/tasker/tasker/runtime/module"
)

// WriteParams are the parameters that all modules on [WriteStep] share. Embed them.
type WriteParams struct {
	Dest string `arg:"dest,required,subject" doc:"The file on the host. If it is a folder, or ends in a slash, the source's name is added."`
	Attributes
	Safeguards
	Force         bool `arg:"force" default:"true" doc:"If False, an existing file is left as it is."`
	Follow        bool `arg:"follow" doc:"If dest is a link, write to its target instead of replacing the link."`
	DirectoryMode Mode `arg:"directory_mode" doc:"Permissions of the folders that are created or copied."`
}

// Request asks for dest to hold data. name is added to a dest that is a
// folder; without one, such a dest is an error.
func (w WriteParams) Request(c module.Controller, name string, data []byte) WriteRequest {
	return WriteRequest{Params: w, Name: name, Content: module.Offered(c, module.Bytes(data))}
}

// A WriteRequest is what [WriteStep] takes; see [WriteParams.Request].
type WriteRequest struct {
	Params  WriteParams
	Name    string
	Content module.Content
	// Manifest replaces Content for a folder, which goes below dest under Name.
	Manifest *Manifest
	// HostSource replaces all three for a source on the host.
	HostSource  string
	FollowLinks bool
	// Sparse says that the source has holes, which the copy then has too.
	Sparse bool
	// Checksum is the SHA-1 that the content must have, if any.
	Checksum string

	// sources are the host's files that the content comes from.
	sources []string
}

// WriteResult is the result of all modules on [WriteStep].
type WriteResult struct {
	Dest string `out:"dest" doc:"The file or folder on the host."`
	Path string `out:"path" doc:"The same as dest." cbor:"-"`
	Status
	Checksum   string `out:"checksum,late" doc:"The content's SHA-1. Empty for a folder, or a file that force = False left alone."`
	MD5        string `out:"md5sum,optional" doc:"The content's MD5, if it was written and is at most 64 KiB."`
	BackupFile string `out:"backup_file,optional,random" doc:"Where the old file was kept."`
}

// WriteStep is the host's half of copy, template and every other module that makes a file on the controller.
func WriteStep() module.Step[WriteRequest, WriteResult] {
	return module.Step[WriteRequest, WriteResult]{
		Name: "write_file", InAgent: true,
		Lock: func(q WriteRequest) string { return LockName(q.Params.Dest) },
		Plan: func(ctx context.Context, h *module.Host, q WriteRequest, r *WriteResult) ([]module.Change, error) {
			p := NewPlan(ctx, h)
			err := p.deliver(q, r)
			return p.Changes, err
		},
		Finish: func(r *WriteResult) { r.Path = r.Dest },
	}
}

func (p *Plan) deliver(q WriteRequest, r *WriteResult) (err error) {
	if r.Dest, err = p.Expand(q.Params.Dest); err != nil {
		return err
	}
	if q.HostSource != "" {
		if err := p.findHostSource(&q); err != nil {
			return err
		}
	}
	if q.Manifest != nil {
		return p.deliverFolder(q, r)
	}
	if err := p.verify(&q); err != nil {
		return err
	}
	w := Write{Content: q.Content, Safeguards: q.Params.Safeguards, Sparse: q.Sparse, FromMarked: p.anyMarked(q.sources...)}
	if w.Wanted, err = p.Want(q.Params.Attributes); err != nil {
		return err
	}
	if w.Path, w.Old, err = p.destination(q, r.Dest, w.Wanted); err != nil {
		return err
	}
	r.Dest = w.Path
	if w.Old != nil && !q.Params.Force {
		p.Describe(&r.Status, w.Path, w.Old)
		return nil
	}
	if w.FromMarked() {
		p.h.SummedSecret()
	}
	written, err := p.Write(w, &r.Checksum)
	if err != nil {
		return err
	}
	if written.Replaced && atHand(w.Content) {
		sum := md5.Sum(w.Content.Data)
		r.MD5 = hex.EncodeToString(sum[:])
	}
	p.ReportBackup(&r.BackupFile, written)
	p.Describe(&r.Status, w.Path, &written.Info)
	return nil
}

// ReportBackup names a backup in a result, once it has been made.
func (p *Plan) ReportBackup(field *string, w Written) {
	switch {
	case w.Backup == "":
	case p.h.CheckMode:
		*field = w.Backup
	default:
		p.Add(module.Do(module.Diff{}, func(context.Context, module.Writer) error {
			*field = w.Backup
			return nil
		}))
	}
}

func (p *Plan) verify(q *WriteRequest) (err error) {
	if q.Checksum == "" {
		return nil
	}
	if q.Content.Sum, err = q.Content.Checksum(p.ctx, p.h); err != nil {
		return err
	}
	switch {
	case strings.EqualFold(q.Content.Sum, q.Checksum):
		return nil
	case p.h.GivenSecret || p.anyMarked(q.sources...)():
		return fmt.Errorf("the source holds a secret, and its SHA-1 is not the %s that checksum asks for", q.Checksum)
	}
	return fmt.Errorf("the source's SHA-1 is %s, but checksum asks for %s", q.Content.Sum, q.Checksum)
}

// destination finds the file that a request means, and plans the folders that a final slash asks for.
func (p *Plan) destination(q WriteRequest, dest string, w Wanted) (string, *module.FileInfo, error) {
	slash := strings.HasSuffix(q.Params.Dest, "/")
	if !slash {
		name, old, err := p.Locate(dest, q.Params.Follow)
		target := old
		if old != nil && old.IsLink() {
			target, _ = p.Stat(dest) // a link that leads nowhere is replaced like any other
		}
		if target == nil || !target.IsDir() {
			return name, old, err
		}
	}
	if q.Name == "" {
		return "", nil, fmt.Errorf("dest %s is a folder, and the content has no name of its own; add the file's name to dest", dest)
	}
	if err := p.MakeFolders(dest, w.Ownership(q.Params.DirectoryMode)); err != nil {
		return "", nil, err
	}
	return p.Locate(Join(dest, q.Name), q.Params.Follow)
}

// findHostSource turns a request for a source on the host into one for content or a manifest.
func (p *Plan) findHostSource(q *WriteRequest) error {
	written := q.HostSource
	source, err := p.Expand(written)
	if err != nil {
		return err
	}
	q.HostSource, q.sources = source, []string{source}
	info, err := p.Stat(source)
	switch {
	case err != nil:
		return err
	case info == nil:
		return module.Missing("src %s does not exist on the host", source)
	case info.IsDir():
		q.Name = folderName(written)
		q.Manifest, err = p.hostManifest(source, *info, q.FollowLinks)
		return err
	case !info.IsRegular():
		return fmt.Errorf("src %s is %s, which cannot be copied", source, kindOf(*info))
	}
	q.Name, q.Content, q.Sparse = path.Base(source), module.Content{HostPath: source, Size: info.Size}, info.Sparse
	// A file of /proc or /sys claims to hold nothing, or one page.
	if info.Size == 0 || info.Size == int64(os.Getpagesize()) {
		if data, err := module.ReadFile(p.h, source); err == nil {
			q.Content = module.Bytes(data)
		}
	}
	if q.Params.Mode == preserve {
		q.Params.Mode = Octal(info.Perm)
	}
	return nil
}

// folderName is the name under which a source folder goes below dest: none for "src/", which means its contents.
func folderName(src string) string {
	if base := path.Base(src); !strings.HasSuffix(src, "/") && base != "." && base != ".." && base != "~" {
		return base
	}
	return ""
}

func (p *Plan) deliverFolder(q WriteRequest, r *WriteResult) error {
	if q.Checksum != "" {
		return errors.New("checksum is for one file, but src is a folder")
	}
	attributes := q.Params.Attributes
	preserved := attributes.Mode == preserve
	if preserved {
		attributes.Mode = ""
	}
	w, err := p.Want(attributes)
	if err != nil {
		return err
	}
	folders := w.Ownership(q.Params.DirectoryMode)
	wanted := func(e *Entry) Wanted {
		w := w
		if e.Type.IsDir() {
			w = folders
		} else if preserved {
			w.Perm = &e.Perm
		}
		if q.HostSource != "" {
			w.Initial = new(e.Perm &^ 0o6000) // the copy has another owner, whose rights setuid would hand out
		}
		return w
	}
	root := Join(r.Dest, q.Name)
	if err := p.MakeFolders(r.Dest, folders); err != nil {
		return err
	}
	if q.Name != "" {
		if _, err := p.Folder(root, wanted(&q.Manifest.Root)); err != nil {
			return err
		}
	}
	_, err = p.Tree(Tree{
		Dest: root, Entries: q.Manifest.Entries, Bytes: q.Manifest.source(askBytes), Sums: q.Manifest.source(askSums), Wanted: wanted, Safeguards: q.Params.Safeguards,
		KeepExisting: !q.Params.Force, FollowFileLinks: q.Params.Follow, FolderLinks: FollowAll, source: q.HostSource,
	})
	if err != nil {
		return err
	}
	info, err := p.Stat(r.Dest)
	if info == nil && err == nil {
		made, err := p.fresh(r.Dest, q.Manifest.Root.Type, folders)
		if err != nil {
			return err
		}
		_, made, err = p.fit(r.Dest, folders, made, true)
		p.Describe(&r.Status, r.Dest, &made)
		return err
	}
	p.Describe(&r.Status, r.Dest+"/", info)
	return err
}
