// Package pip has the pip module, which installs and removes Python's packages.
package pip

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"

	"github.com/tasker/tasker/runtime/module"
	"github.com/tasker/tasker/starlib/host/files"
	"github.com/tasker/tasker/starlib/host/tool"
)

// Modules returns pip.
func Modules() []*module.Module {
	return []*module.Module{module.Define(module.Spec[params, result]{
		Name:    "pip",
		Doc:     "Installs or removes Python's packages with pip, in a virtual environment or for the whole host.",
		Example: `pip(["gunicorn", "flask>=3"], virtualenv = "/srv/shop/venv")`,
		Check:   check, Plan: plan, Lock: func(p params) string { return "pip:" + p.Virtualenv },
		Finish:  func(r *result) { r.StdoutLines, r.StderrLines = tool.Lines(r.Stdout), tool.Lines(r.Stderr) },
		InAgent: true,
	})}
}

type params struct {
	Names        []string  `arg:"name,positional" doc:"Packages as pip takes them: with a version such as >=3, or as a path or a URL."`
	Version      tool.Text `arg:"version" doc:"The version of the one package in name."`
	Requirements string    `arg:"requirements" doc:"A requirements file on the host, in place of name."`
	State        string    `arg:"state" default:"present" choices:"present,latest,absent,forcereinstall" doc:"What they should be. forcereinstall always changes."`
	Virtualenv   string    `arg:"virtualenv" doc:"A virtual environment, which is created if it is missing."`
	EnvCommand   string    `arg:"virtualenv_command" doc:"What creates it. The default is virtualenv or, if the host lacks that, python3 -m venv."`
	EnvPython    string    `arg:"virtualenv_python" doc:"The Python for a new environment."`
	SitePackages bool      `arg:"virtualenv_site_packages" doc:"Let a new environment see the host's packages."`
	Executable   string    `arg:"executable" doc:"The pip to run without virtualenv. The default is python3 -m pip."`
	ExtraArgs    string    `arg:"extra_args" doc:"More options for pip. A password in the URL of an index is masked, and stays out of pip's arguments."`
	Editable     bool      `arg:"editable" doc:"Install a folder so that its edits take effect."`
	Chdir        string    `arg:"chdir" doc:"The folder that pip runs in, and that relative paths start from."`
	Umask        string    `arg:"umask" doc:"The umask for what is installed, such as \"0022\"."`
	BreakSystem  bool      `arg:"break_system_packages" doc:"Install although the host's package manager owns this Python."`
}

type result struct {
	Names        []string `out:"name" doc:"The packages that were asked for."`
	Version      string   `out:"version" doc:"The parameter of that name."`
	State        string   `out:"state" doc:"The parameter of that name."`
	Requirements string   `out:"requirements" doc:"The parameter of that name."`
	Virtualenv   string   `out:"virtualenv" doc:"The virtual environment."`
	Command      []string `out:"cmd" doc:"The command that makes the change, without what holds a password."`
	Stdout       string   `out:"stdout,late" doc:"What pip printed while it changed something."`
	Stderr       string   `out:"stderr,late" doc:"What it printed as errors."`
	StdoutLines  []string `out:"stdout_lines,late" cbor:"-" doc:"The lines of stdout."`
	StderrLines  []string `out:"stderr_lines,late" cbor:"-" doc:"The lines of stderr."`
}

const present, latest, absent, reinstall = "present", "latest", "absent", "forcereinstall"

var validUmask = regexp.MustCompile(`^(0?[0-7]{1,3})?$`)

// requirements splits names at commas, but not inside extras or between the limits of one version.
func (p params) requirements() (specs []string) {
	for _, part := range tool.Split(p.Names) {
		last := len(specs) - 1
		if last >= 0 && (strings.ContainsAny(part[:1], "<>=!") || strings.HasPrefix(part, "~=") || strings.Count(specs[last], "[") > strings.Count(specs[last], "]")) {
			specs[last] += "," + part
		} else {
			specs = append(specs, part)
		}
	}
	if version := strings.TrimSpace(string(p.Version)); version != "" && len(specs) == 1 {
		if !strings.ContainsAny(version[:1], "<>=!~") {
			version = "==" + version
		}
		specs[0] += version
	}
	return specs
}

func check(p *params) error {
	specs := p.requirements()
	_, quoteErr := shellquote.Split(p.ExtraArgs + " " + p.EnvCommand)
	switch {
	case (p.Names == nil) == (p.Requirements == ""):
		return errors.New("give either name or requirements")
	case p.Executable != "" && p.Virtualenv != "":
		return errors.New("give either executable or virtualenv")
	case p.Version != "" && (len(specs) != 1 || strings.ContainsAny(p.Names[0], "<>=") || p.State == latest):
		return errors.New(`version needs one name without a version of its own, and contradicts state = "latest"`)
	case slices.ContainsFunc(specs, func(spec string) bool { return spec[0] == '-' }):
		return errors.New("a name cannot start with a hyphen; pass options in extra_args")
	case !validUmask.MatchString(p.Umask):
		return fmt.Errorf("umask %q is not octal", p.Umask)
	case quoteErr != nil:
		return fmt.Errorf("extra_args or virtualenv_command: %w", quoteErr)
	}
	return tool.OneLine("name", strings.Join(specs, ""))
}

// A session is one call's use of pip.
type session struct {
	p     params
	specs []string
	r     *result
	// path is the task's PATH.
	path string
}

func plan(ctx context.Context, h *module.Host, p params, r *result) (changes []module.Change, err error) {
	tool.MaskPasswords(h, append([]string{p.ExtraArgs, p.Requirements}, p.Names...)...)
	paths := files.NewPlan(ctx, h)
	for _, name := range []*string{&p.Virtualenv, &p.Chdir, &p.Executable} {
		if *name != "" {
			if *name, err = paths.Expand(*name); err != nil {
				return nil, err
			}
		}
	}
	id, err := h.Identity()
	if err != nil {
		return nil, err
	}
	if p.Virtualenv != "" && !path.IsAbs(p.Virtualenv) {
		p.Virtualenv = path.Join(cmp.Or(p.Chdir, id.Dir), p.Virtualenv)
	}
	*r = result{Names: p.Names, Version: string(p.Version), State: p.State, Requirements: p.Requirements, Virtualenv: p.Virtualenv}
	s := session{p, p.requirements(), r, id.Env["PATH"]}
	r.Command = s.transaction().Argv

	_, onlyPredicted := h.Noted("venv:" + p.Virtualenv)
	_, err = h.Stat(p.Virtualenv + "/bin/activate")
	fresh := p.Virtualenv != "" && errors.Is(err, fs.ErrNotExist)
	if fresh && !onlyPredicted && p.State != absent {
		diff := module.Diff{Label: p.Virtualenv, Before: "state: absent\n", After: "state: virtual environment\n"}
		changes = append(changes, module.Do(diff, s.createEnvironment).Noting("venv:"+p.Virtualenv, "").Opaque())
	}
	if len(s.specs) == 0 && p.Requirements == "" {
		return changes, nil
	}
	steps, err := s.steps(ctx, h, fresh)
	if len(steps) > 0 {
		changes = append(changes, s.change(steps))
	}
	return changes, err
}

func (s session) createEnvironment(ctx context.Context, w module.Writer) error {
	create := func(argv tool.Flags) error {
		isVenv := slices.Contains(argv, "venv") || path.Base(argv[0]) == "pyvenv"
		if isVenv && s.p.EnvPython != "" {
			argv[0] = s.p.EnvPython
		}
		argv = argv.With(!isVenv && s.p.EnvPython != "", "--python", s.p.EnvPython).With(s.p.SitePackages, "--system-site-packages")
		_, err := tool.Run(ctx, w, s.placed(tool.Argv(append(argv, s.p.Virtualenv)...)))
		return err
	}
	if given, _ := shellquote.Split(s.p.EnvCommand); len(given) > 0 {
		return create(given)
	}
	if _, err := tool.Run(ctx, w, tool.Argv("virtualenv", "--version")); err == nil {
		return create(tool.Flags{"virtualenv"})
	}
	return create(tool.Flags{"python3", "-m", "venv"})
}

// placed gives a command its folder and umask. By default that is /, where nobody can plant a module for python -m to find.
func (s session) placed(c module.Command) module.Command {
	c.Dir = cmp.Or(s.p.Chdir, "/")
	if s.p.Umask != "" {
		c.Argv = append([]string{"sh", "-c", `umask "$0" && exec "$@"`, s.p.Umask}, c.Argv...)
	}
	return c
}

func (s session) pip(words ...string) module.Command {
	program, env := []string{"python3", "-m", "pip"}, map[string]string{"PIP_DISABLE_PIP_VERSION_CHECK": "1", "PIP_NO_INPUT": "1"}
	if s.p.Virtualenv != "" {
		program[0] = s.p.Virtualenv + "/bin/python"
		// A package's build may run a program that an earlier package brought.
		env["PATH"] = s.p.Virtualenv + "/bin:" + cmp.Or(s.path, "/usr/bin:/bin")
	} else if s.p.Executable != "" {
		program = []string{s.p.Executable}
	}
	if s.p.BreakSystem {
		env["PIP_BREAK_SYSTEM_PACKAGES"] = "1"
	}
	return s.placed(module.Command{Argv: append(program, words...), Env: env})
}

// transaction is the command that does the work. Whatever holds a password goes to pip as a requirements file on its input.
func (s session) transaction(more ...string) module.Command {
	argv := tool.Flags{"install"}.With(s.p.State != present, "--upgrade").With(s.p.State == reinstall, "--force-reinstall")
	if s.p.State == absent {
		argv = tool.Flags{"uninstall", "--yes"}
	}
	words, _ := shellquote.Split(s.p.ExtraArgs)
	for _, spec := range s.specs {
		words = tool.Flags(words).With(s.p.Editable && s.p.State != absent, "--editable").With(true, spec)
	}
	words = tool.Flags(words).With(s.p.Requirements != "", "--requirement", s.p.Requirements)
	private, proxy := "", ""
	for i := 0; i < len(words); i++ {
		line := words[i]
		takesURL := slices.Contains([]string{"-i", "--index-url", "--extra-index-url", "-f", "--find-links", "-e", "--editable", "-r", "--requirement", "-c", "--constraint"}, line)
		if takesURL && i+1 < len(words) && tool.HasPassword(words[i+1]) {
			i++
			line += " " + words[i]
		}
		if line == "--proxy" && i+1 < len(words) { // its address needs no scheme
			i++
			line += "=" + words[i]
		}
		switch {
		case strings.HasPrefix(line, "--proxy=") && strings.Contains(line, "@"):
			proxy = line[len("--proxy="):]
		case !tool.HasPassword(line):
			argv = append(argv, line)
		default:
			private += line + "\n"
		}
	}
	c := s.pip(append(argv.With(private != "", "--requirement", "/dev/stdin"), more...)...)
	if c.Stdin = []byte(private); proxy != "" {
		c.Env["PIP_PROXY"] = proxy
	}
	return c
}

func (s session) change(steps []step) module.Change {
	diff := module.Diff{Label: "Python packages"}
	for _, st := range steps {
		if st.old != "" {
			diff.Before += st.name + " " + st.old + "\n"
		}
		if s.p.State != absent {
			diff.After += strings.TrimSpace(st.name+" "+st.version) + st.remark + "\n"
		}
	}
	c := module.Do(diff, func(ctx context.Context, w module.Writer) error {
		command := s.transaction()
		command.Live = true
		out, err := tool.Try(ctx, w, command)
		s.r.Stdout, s.r.Stderr = out.Stdout, out.Stderr
		if err = cmp.Or(err, tool.Failure(w, "pip", out)); err == nil && !strings.Contains(out.Stdout, "Successfully ") && steps[0].guessed && !s.isQuiet() {
			return module.ErrUnchanged
		}
		return err
	}).Opaque()
	for _, st := range steps {
		c = c.Noting(s.noteKey(st.name), map[bool]string{false: cmp.Or(st.version, unknownVersion)}[s.p.State == absent])
	}
	return c
}

func (s session) isQuiet() bool {
	return strings.Contains(" "+s.p.ExtraArgs, " -q") || strings.Contains(s.p.ExtraArgs, "--quiet")
}
