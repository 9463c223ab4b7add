package vet

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"go.starlark.net/syntax"

	"github.com/tasker/tasker/internal/ansible/jinja"
	"github.com/tasker/tasker/runtime/module"
)

type templateKey struct {
	path    string
	options module.RenderOptions
	level   Level
	// These say what its variables were checked against.
	sure, ownVars bool
}

// checkTemplate checks a template that a call renders, and those that it includes.
func (f *frame) checkTemplate(top string, options module.RenderOptions, r reading) {
	options.Src = "" // It does not bear on how the text is read.
	if strings.Contains(fmt.Sprint(options), hole) {
		return
	}
	level := f.levelOfBroken()
	for queue := []string{top}; len(queue) > 0; queue = queue[1:] {
		path := queue[0]
		key := templateKey{path, options, level, f.sure, r.ownVars}
		if f.sources.templates[key] {
			continue
		}
		f.sources.templates[key] = true
		t := f.parseTemplate(templateName{path, jinja.OptionsOf(options)})
		if t == nil {
			continue
		}
		if at, ok := errors.AsType[*jinja.Error](t.err); ok {
			broken := Finding{File: at.File, Line: at.Line, Col: at.Col, Level: level, Msg: at.Err.Error()}
			if r.pos.IsValid() {
				broken.Msg += "; rendered at " + r.pos.String()
			}
			f.add(broken, "")
		} else if t.err == nil {
			queue = append(queue, f.checkUses(t.Template, top, level)...)
			if !f.Brief {
				f.readTemplate(t.variables(), path == top && !r.ownVars, Finding{File: t.Name()})
			}
		}
	}
}

// checkUses checks the names in a template, and gives the paths of the templates that it includes.
func (f *frame) checkUses(t *jinja.Template, top string, level Level) (included []string) {
	uses := t.Uses()
	if slices.ContainsFunc(uses, func(u jinja.Use) bool { return u.Kind == jinja.KindTest && (u.Name == "filter" || u.Name == "test") }) {
		level = Doubt // the template asks which filters or tests exist, so it may allow for a missing one
	}
	for _, u := range uses {
		at := Finding{File: t.Name(), Line: u.Line, Col: u.Col, Level: level}
		if u.Optional {
			at.Level = Doubt
		}
		switch u.Kind {
		case jinja.KindFilter, jinja.KindTest, jinja.KindLookup:
			f.usePlugin(at, u.Kind, u.Name)
		case jinja.KindTemplate:
			candidates := slices.Concat(f.search("templates").InRoles(u.Name), f.Files.Included(u.Name, f.file.Path, top, t.Name()))
			path, err := f.Files.First(u.Name, candidates)
			if err == nil {
				f.link(at, path)
			}
			if errors.Is(err, fs.ErrNotExist) && !u.Optional {
				at.Level, at.Msg = Doubt, err.Error()+f.similarFile(u.Name, candidates)
				f.sources.absent = append(f.sources.absent, absence{at, u.Name, candidates})
			} else if err == nil && !t.HasHeader() { // a header's delimiters hold for what it includes
				included = append(included, filepath.Clean(path))
			}
		}
	}
	return included
}

// pluginChecks wait for the end, since a later file may declare a filter or a test.
type pluginChecks struct {
	used     []pluginUse
	declared []jinja.Plugin
	places   map[jinja.Plugin]syntax.Position // of the declared ones
	// unnamed counts the uses of template_filter and its kin that may declare any name.
	unnamed map[jinja.Kind]int
}

type pluginUse struct {
	Finding
	plugin jinja.Plugin
}

// usePlugin keeps only the uses that may be wrong, since a long template has very many.
func (c *checker) usePlugin(at Finding, kind jinja.Kind, name string) {
	if p := (jinja.Plugin{Kind: kind, Name: name}); c.Jinja.Find(p) == nil {
		c.plugins.used = append(c.plugins.used, pluginUse{at, p})
	}
}

func (c *pluginChecks) declare(kind jinja.Kind, name value, pos syntax.Position) {
	if text, known := knownText(name); known {
		p := jinja.Plugin{Kind: kind, Name: text}
		c.declared, c.places[p] = append(c.declared, p), pos
		c.unnamed[kind]--
	}
}

func (c *checker) reportPlugins() {
	own := map[jinja.Kind][]string{}
	for _, p := range slices.Concat(c.plugins.declared, c.Plugins) {
		own[p.Kind] = append(own[p.Kind], p.Name)
	}
	for _, u := range c.plugins.used {
		p := u.plugin
		if c.plugins.unnamed[p.Kind] > 0 || slices.Contains(own[p.Kind], p.Name) {
			continue
		}
		var why error
		if c.FindPlugin != nil {
			var found bool
			if found, why = c.FindPlugin(p); found {
				continue
			}
		}
		u.Msg = c.Jinja.Unknown(p, why, slices.Sorted(slices.Values(own[p.Kind]))...).Error()
		if c.Plan.Partial || c.report.HasRole && !c.report.HasPlay && !c.Brief { // a file that was not read may declare it
			u.Level = Doubt
		}
		c.add(u.Finding, "")
	}
}
