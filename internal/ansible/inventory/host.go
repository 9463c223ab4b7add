package inventory

import (
	"slices"

	"go.starlark.net/starlark"

	"github.com/tasker/tasker/internal/base/textfile"
	"github.com/tasker/tasker/internal/py/lazy"
)

// A Host is one machine. It owns no copy of its variables, only a stack of layers.
type Host struct {
	Name string

	groups  []*Group // those that name it directly
	lineage *lineage // its groups' variables
	inline  []*layer // from inventory sources
	files   []*layer // from host_vars, then Options.ExtraVars

	nameValue starlark.Value // made once, since the lists of names are made again after each AddHost
	lastWalk  int            // the latest of Inventory.walks that came to it
}

func newHost(name string, inline ...*layer) *Host {
	return &Host{Name: name, nameValue: starlark.String(name), inline: inline}
}

// NamesOf gives the names of hosts as values for a plan.
func NamesOf(hosts []*Host) []starlark.Value {
	names := make([]starlark.Value, len(hosts))
	for i, h := range hosts {
		names[i] = h.nameValue
	}
	return names
}

// A lineage is what all hosts with the same groups share.
type lineage struct {
	groupNames []string
	layers     []*layer
}

// GroupNames returns the host's groups and their ancestors, sorted, without "all".
func (h *Host) GroupNames() []string { return h.lineage.groupNames }

// stack returns the host's layers, weakest first.
func (h *Host) stack() [3][]*layer { return [3][]*layer{h.lineage.layers, h.inline, h.files} }

// Lookup returns the value of a variable. It is frozen, and may be or hold the
// values of package lazy. inventory_file and inventory_dir are among the variables.
func (h *Host) Lookup(name string) (starlark.Value, bool) {
	if d := h.winner(name); d != nil {
		return d.value, true
	}
	return nil, false
}

func (h *Host) winner(name string) *definition {
	stack := h.stack()
	for _, layers := range slices.Backward(stack[:]) {
		for _, l := range slices.Backward(layers) {
			if d := l.find(name); d != nil {
				return d
			}
		}
	}
	return nil
}

// lock returns why one of the host's encrypted files could not be opened, or nil.
func (h *Host) lock() error {
	for _, layers := range h.stack() {
		if i := slices.IndexFunc(layers, func(l *layer) bool { return l.err != nil }); i >= 0 {
			return layers[i].err
		}
	}
	return nil
}

// Names returns the names of the host's variables, in order of first definition.
func (h *Host) Names() []string {
	var names []string
	for _, layers := range h.stack() {
		for _, l := range layers {
			for _, d := range l.definitions {
				names = append(names, d.name)
			}
		}
	}
	return unique(names)
}

// A place is a line of a file.
type place struct {
	file      string
	line      int
	encrypted bool
}

func (p place) on(line int) place {
	p.line = line
	return p
}

func (p place) errorf(format string, args ...any) error {
	return textfile.Errorf(p.file, p.line, format, args...)
}

type definition struct {
	name  string
	value starlark.Value
	at    place
}

// A layer is a run of definitions, of which the last of each name counts.
type layer struct {
	definitions []definition
	index       map[string]int // only once there are too many to scan
	// locked stands for an encrypted file that could not be opened. The file might
	// define any name, so each is given a value that fails when it is used.
	locked *definition
	err    error // why it is locked
}

func lockedLayer(path, ciphertext string, err error) *layer {
	value := &lazy.Vault{Ciphertext: ciphertext, File: path, Line: 1}
	return &layer{locked: &definition{value: value, at: place{file: path, line: 1}}, err: err}
}

func (l *layer) define(name string, value starlark.Value, at place) {
	const scanLimit = 8
	l.definitions = append(l.definitions, definition{name, value, at})
	if l.index != nil {
		l.index[name] = len(l.definitions) - 1
	} else if len(l.definitions) > scanLimit {
		l.index = map[string]int{}
		for i, d := range l.definitions {
			l.index[d.name] = i
		}
	}
}

func (l *layer) find(name string) *definition {
	if l.index != nil {
		if i, ok := l.index[name]; ok {
			return &l.definitions[i]
		}
		return nil
	}
	for i := len(l.definitions) - 1; i >= 0; i-- {
		if l.definitions[i].name == name {
			return &l.definitions[i]
		}
	}
	return l.locked
}
