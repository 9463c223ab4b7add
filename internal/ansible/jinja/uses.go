package jinja

import (
	"slices"

	"go.starlark.net/starlark"

	"github.com/tasker/tasker/internal/ansible/jinja/syntax"
)

// Kind says what a [Use] or a [Plugin] is.
type Kind string

// The kinds. A template is no plugin.
const (
	KindFilter   Kind = "filter"
	KindTest     Kind = "test"
	KindLookup   Kind = "lookup"
	KindTemplate Kind = "template"
)

// Use is a place where a template names a filter, a test or another template.
type Use struct {
	Kind      Kind
	Name      string
	Line, Col int
	Optional  bool // the template may be missing, or the filter or test is inside an if
}

// Uses lists the filters and tests, and the literal names of lookups and templates, in order of position.
// That includes the literal names given to map, select and their kin. The list is shared and must not be changed.
func (t *Template) Uses() []Use {
	if t.program == nil {
		return nil
	}
	return t.program.uses
}

func usesOf(file *syntax.File) (uses []Use) {
	addLiteral := func(kind Kind, x syntax.Expr, optional bool) {
		if c, ok := x.(*syntax.Const); ok {
			if name, ok := c.Value.(starlark.String); ok {
				uses = append(uses, Use{kind, string(name), c.Line, c.Col, optional})
			}
		}
	}
	uses = slices.Grow(uses, len(file.Filters))
	for _, f := range file.Filters {
		if f.Test {
			uses = append(uses, Use{KindTest, f.Name, f.NameAt.Line, f.NameAt.Col, f.Branched})
			continue
		}
		uses = append(uses, Use{KindFilter, f.Name, f.NameAt.Line, f.NameAt.Col, f.Branched})
		switch name, args := ShortName(f.Name), f.Positional; {
		case name == "map" && len(args) > 0:
			addLiteral(KindFilter, args[0], f.Branched)
		case (name == "select" || name == "reject") && len(args) > 0:
			addLiteral(KindTest, args[0], f.Branched)
		case (name == "selectattr" || name == "rejectattr") && len(args) > 1:
			addLiteral(KindTest, args[1], f.Branched)
		}
	}
	for _, load := range file.Loads {
		addLiteral(KindTemplate, load.Template, load.IgnoreMissing)
		if choices, ok := load.Template.(*syntax.List); ok {
			for _, choice := range choices.Items {
				addLiteral(KindTemplate, choice, true)
			}
		}
	}
	return uses
}

// noteLookup adds the name in a call of lookup. It is optional, since an unknown one matters only if its value is used.
func (c *compiler) noteLookup(n *syntax.Call) {
	if len(n.Positional) == 0 {
		return
	}
	if first, ok := n.Positional[0].(*syntax.Const); ok {
		if name, ok := first.Value.(starlark.String); ok {
			c.uses = append(c.uses, Use{KindLookup, string(name), first.Line, first.Col, true})
		}
	}
}
