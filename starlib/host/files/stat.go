package files

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/tasker/tasker/runtime/module"
)

type statParams struct {
	Path              string `arg:"path,positional,required" alias:"dest,name" doc:"The path to look at."`
	Follow            bool   `arg:"follow" doc:"Describe what a link leads to, not the link."`
	GetChecksum       bool   `arg:"get_checksum" default:"true" doc:"Compute a file's checksum."`
	ChecksumAlgorithm string `arg:"checksum_algorithm" alias:"checksum,checksum_algo" default:"sha1" choices:"md5,sha1,sha224,sha256,sha384,sha512" doc:"The kind of checksum."`
}

type statResult struct {
	Stat description `out:"stat" doc:"What is at the path. If nothing is, exists and the is... fields are False, and the others are zero or absent."`
}

// A description is a file as stat and find report it.
type description struct {
	Exists    bool     `out:"exists" doc:"Whether anything is there. A link that leads nowhere counts, unless it is followed."`
	Path      string   `out:"path" doc:"The path, with ~ expanded."`
	IsDir     bool     `out:"isdir" doc:"A folder."`
	IsReg     bool     `out:"isreg" doc:"An ordinary file."`
	IsLink    bool     `out:"islnk" doc:"A symbolic link."`
	IsBlock   bool     `out:"isblk" doc:"A block device."`
	IsChar    bool     `out:"ischr" doc:"A character device."`
	IsFifo    bool     `out:"isfifo" doc:"A named pipe."`
	IsSocket  bool     `out:"issock" doc:"A socket."`
	Mode      string   `out:"mode,optional" doc:"The permissions, such as \"0644\"."`
	Size      *int64   `out:"size,optional" doc:"The size in bytes."`
	UID       *int     `out:"uid,optional" doc:"The owner's number."`
	GID       *int     `out:"gid,optional" doc:"The group's number."`
	User      string   `out:"pw_name,optional" doc:"The owner's name."`
	Group     string   `out:"gr_name,optional" doc:"The group's name."`
	Atime     *float64 `out:"atime,optional" doc:"When it was read, in seconds since 1970."`
	Mtime     *float64 `out:"mtime,optional" doc:"When its content changed."`
	Ctime     *float64 `out:"ctime,optional" doc:"When its attributes changed."`
	Inode     uint64   `out:"inode,optional" doc:"The inode's number."`
	Device    uint64   `out:"dev,optional" doc:"The number of the device that holds it."`
	Links     uint64   `out:"nlink,optional" doc:"How many hard links it has."`
	Checksum  string   `out:"checksum,optional,late" doc:"The checksum of a file that can be read."`
	Target    string   `out:"lnk_target,optional" doc:"What a link holds."`
	Source    string   `out:"lnk_source,optional" doc:"The absolute path at which a link ends."`
	Label     string   `out:"secontext,optional" doc:"The SELinux label, on a host that has them."`
	SetUID    bool     `out:"isuid" doc:"The setuid bit."`
	SetGID    bool     `out:"isgid" doc:"The setgid bit."`
	RUsr      bool     `out:"rusr" doc:"The owner may read."`
	WUsr      bool     `out:"wusr" doc:"The owner may write."`
	XUsr      bool     `out:"xusr" doc:"The owner may execute."`
	RGrp      bool     `out:"rgrp" doc:"The group may read."`
	WGrp      bool     `out:"wgrp" doc:"The group may write."`
	XGrp      bool     `out:"xgrp" doc:"The group may execute."`
	ROth      bool     `out:"roth" doc:"Others may read."`
	WOth      bool     `out:"woth" doc:"Others may write."`
	XOth      bool     `out:"xoth" doc:"Others may execute."`
	Readable  bool     `out:"readable" doc:"The permission bits let the task's user, with its primary group, read."`
	Writeable bool     `out:"writeable" doc:"Likewise, write."`
	Runnable  bool     `out:"executable" doc:"Likewise, execute."`
}

func statModule() *module.Module {
	return module.Define(module.Spec[statParams, statResult]{
		Name: "stat",
		Doc:  "Describes what is at a path.",
		Example: `if not stat("/etc/app.conf").stat.exists:
    print("not configured yet")`,
		InAgent: true, Resumable: true, ReadOnly: module.Always[statParams],
		Plan: func(ctx context.Context, h *module.Host, a statParams, r *statResult) ([]module.Change, error) {
			p := NewPlan(ctx, h)
			name, err := p.Expand(a.Path)
			if err != nil {
				return nil, err
			}
			look := p.Lstat
			if a.Follow {
				look = p.Stat
			}
			r.Stat.Path = name
			info, err := look(name)
			if info == nil {
				return nil, err
			}
			if !a.GetChecksum {
				a.ChecksumAlgorithm = ""
			}
			r.Stat, err = p.describeFile(name, *info, a.ChecksumAlgorithm)
			return nil, err
		},
		Confined: module.Always[statParams],
	})
}

func (p *Plan) describeFile(name string, info module.FileInfo, algorithm string) (description, error) {
	id, err := p.identity()
	if err != nil {
		return description{}, err
	}
	seconds := func(t time.Time) *float64 { return new(float64(t.Unix()) + float64(t.Nanosecond())/1e9) }
	has := func(bit uint32) bool { return info.Perm&bit != 0 }
	access := accessOf(id, info)
	d := description{
		Exists: true, Path: name, IsDir: info.IsDir(), IsReg: info.IsRegular(), IsLink: info.IsLink(),
		IsBlock: info.Type == fs.ModeDevice, IsChar: info.Type&fs.ModeCharDevice != 0,
		IsFifo: info.Type == fs.ModeNamedPipe, IsSocket: info.Type == fs.ModeSocket,
		Mode: string(Octal(info.Perm)), Size: &info.Size, UID: &info.UID, GID: &info.GID,
		User: p.accountName(accountKey{false, info.UID}), Group: p.accountName(accountKey{true, info.GID}),
		Atime: seconds(info.Atime), Mtime: seconds(info.Mtime), Ctime: seconds(info.Ctime),
		Inode: info.Inode, Device: info.Device, Links: info.Links, Target: info.Target, Label: string(info.Label),
		SetUID: has(0o4000), SetGID: has(0o2000), RUsr: has(0o400), WUsr: has(0o200), XUsr: has(0o100),
		RGrp: has(0o40), WGrp: has(0o20), XGrp: has(0o10), ROth: has(0o4), WOth: has(0o2), XOth: has(0o1),
		Readable: access&4 != 0, Writeable: access&2 != 0, Runnable: access&1 != 0,
	}
	if info.IsLink() {
		d.Source, _ = p.RealPath(name) // a loop of links can still be described
	}
	if algorithm != "" && info.IsRegular() {
		if module.Marked(p.h.Reader, name) {
			p.h.SummedSecret()
		}
		d.Checksum, err = module.Digest(p.h.Reader, name, algorithm)
		if _, unknown := errors.AsType[*module.UnknownError](err); unknown || errors.Is(err, fs.ErrPermission) {
			d.Checksum, err = "", nil
		}
	}
	return d, err
}

// accessOf returns the three permission bits that apply to a user.
func accessOf(id module.Identity, info module.FileInfo) uint32 {
	switch {
	case id.UID == 0 && (info.IsDir() || info.Perm&0o111 != 0):
		return 7
	case id.UID == 0:
		return 6
	case id.UID == info.UID:
		return info.Perm >> 6 & 7
	case id.GID == info.GID:
		return info.Perm >> 3 & 7
	}
	return info.Perm & 7
}
