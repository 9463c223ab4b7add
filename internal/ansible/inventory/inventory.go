// Package inventory reads Ansible's inventories and variable files, and finds the
// hosts that a pattern such as web:!web3 selects. An Inventory is safe for
// concurrent use, except for AddHost.
package inventory

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"go.starlark.net/starlark"

	"github.com/tasker/tasker/internal/ansible/vault"
	"github.com/tasker/tasker/internal/control/controlnode"
)

// Options say what to load.
type Options struct {
	Sources []string // values of -i: files, folders, scripts and "a,b," lists
	PlanDir string   // a further place for group_vars and host_vars; may be empty
	Limit   string   // the value of --limit, which Select obeys; may be empty
	Keyring *vault.Keyring
	// Ignore matches the names to skip in a folder. Nil stands for [ansiblecfg.DefaultIgnore].
	Ignore *regexp.Regexp
	// Machine holds the files and runs the scripts. Nil is the real one.
	Machine controlnode.Machine
	// Listing loads values for ListJSON and Host.JSON, not for use. See yamlin.Options.
	Listing bool
	// ExtraVars are values of -e for a listing to show. A run keeps its own, above set_fact.
	ExtraVars []string
	// Extra are a run's values of -e, which only inventory plugins see. It may be nil.
	Extra *Variables
	// SkipLocked goes on without a vault that cannot be opened, and SkipScripts without running scripts or plugins. They serve tools that only look.
	SkipLocked, SkipScripts bool
}

// An Inventory is a set of hosts, their groups and their variables.
type Inventory struct {
	hosts       []*Host
	groups      []*Group
	hostByName  map[string]*Host
	groupByName map[string]*Group
	all         *Group
	ungrouped   *Group
	localhost   *Host // the first host with a local name, else the implicit one
	limit       []string
	ignore      *regexp.Regexp

	skipLocked, skipScripts bool
	skipped                 bool // a source was left out

	reader
	folders    []*varsFolder
	lineages   map[string]*lineage // by the names of a host's own groups
	extra      []*layer            // from Options.ExtraVars
	forPlugins pluginInputs
	varsDirs   map[string]*varsDir // by path
	expanded   int                 // host names made from ranges

	membersMu sync.Mutex
	members   map[*Group][]*Host
	walks     int // counts the lists that Members has made, which thus needs no set to find repeats
}

// Load reads the sources in order. Any mistake in them is an error, and so is a
// limit that names something unknown. With no sources, localhost is the only host.
func Load(ctx context.Context, opts Options) (*Inventory, error) {
	inv := &Inventory{
		hostByName:  map[string]*Host{},
		groupByName: map[string]*Group{},
		lineages:    map[string]*lineage{},
		ignore:      opts.Ignore,
		skipLocked:  opts.SkipLocked,
		skipScripts: opts.SkipScripts,
		members:     map[*Group][]*Host{},
		reader:      reader{keyring: opts.Keyring, listing: opts.Listing, machine: opts.Machine},
	}
	inv.forPlugins.options, inv.varsDirs = opts, map[string]*varsDir{}
	inv.all, inv.ungrouped = inv.ensureGroup("all"), inv.ensureGroup("ungrouped")
	inv.all.adopt(inv.ungrouped, place{})
	for _, source := range opts.Sources {
		if err := inv.readSource(ctx, source); err != nil {
			return nil, err
		}
	}
	if inv.localhost == nil {
		inv.localhost = implicitLocalhost()
	}
	if len(opts.Sources) == 0 {
		inv.register(inv.localhost)
	}
	if err := inv.reconcile(); err != nil {
		return nil, err
	}
	if err := inv.setLimit(opts.Limit); err != nil {
		return nil, err
	}
	var err error
	if inv.folders, err = inv.findVarsFolders(opts.Sources, opts.PlanDir); err != nil {
		return nil, err
	}
	if inv.extra, err = inv.extraLayers(opts.ExtraVars); err != nil {
		return nil, err
	}
	hosts := inv.hosts
	if inv.hostByName[inv.localhost.Name] == nil {
		hosts = append(slices.Clip(hosts), inv.localhost)
	}
	if err := inv.attachVars(ctx, hosts); err != nil {
		return nil, err
	}
	return inv, nil
}

// Hosts returns the members of the group "all", in inventory order. Like every
// slice that this package returns, it is shared and must not be changed.
func (inv *Inventory) Hosts() []*Host { return inv.Members(inv.all) }

// Mentioned returns the same hosts in order of first mention.
func (inv *Inventory) Mentioned() []*Host { return inv.hosts }

// Groups returns the groups in order of first mention, after "all" and "ungrouped".
func (inv *Inventory) Groups() []*Group { return inv.groups }

// Group returns the group with that name, or nil.
func (inv *Inventory) Group(name string) *Group { return inv.groupByName[name] }

// Host returns the host with that name, or nil. "localhost" can always be named.
func (inv *Inventory) Host(name string) *Host {
	if h := inv.hostByName[name]; h != nil || !isLocalName(name) {
		return h
	}
	return inv.localhost
}

// Warnings returns what was odd but not wrong. AddHost may append to them.
func (inv *Inventory) Warnings() []string { return inv.warnings }

// AddHost adds a host, or adds groups and variables to a known one. The name may
// end in a port. The variables rank as if written in the inventory, and are
// frozen. Nothing else may use the inventory or its hosts during the call.
func (inv *Inventory) AddHost(name string, groups []string, vars starlark.StringDict) (*Host, error) {
	if slices.Contains(groups, "") {
		return nil, fmt.Errorf("a group of host %q has an empty name", name)
	}
	name, port, _ := SplitAddress(name)
	if name == inv.localhost.Name && inv.hostByName[name] == nil {
		inv.register(inv.localhost)
	}
	h, err := inv.ensureHost(name, 0, place{file: "add_host"}, nil)
	if err != nil {
		return nil, err
	}
	added := new(layer)
	if port != 0 {
		added.define("ansible_port", starlark.MakeInt(port), place{file: "add_host"})
	}
	vars.Freeze()
	for _, key := range vars.Keys() {
		added.define(key, vars[key], place{file: "add_host"})
	}
	h.inline = append(h.inline, added)
	if len(h.groups) == 0 {
		inv.all.add(h)
	}
	for _, name := range groups {
		g := inv.ensureGroup(name)
		if g != inv.all && len(g.parents) == 0 {
			inv.all.adopt(g, place{})
			g.depth = 1
		}
		g.add(h)
	}
	inv.regroup([]*Host{h})
	clear(inv.members)
	return h, inv.attachVars(context.Background(), []*Host{h})
}

func isLocalName(name string) bool {
	return name == "localhost" || name == "127.0.0.1" || name == "::1"
}

func implicitLocalhost() *Host {
	local := new(layer)
	local.define("ansible_connection", starlark.String("local"), place{file: "implicit localhost"})
	return newHost("localhost", local)
}

func (inv *Inventory) register(h *Host) {
	inv.hosts = append(inv.hosts, h)
	inv.hostByName[h.Name] = h
	if inv.localhost == nil && isLocalName(h.Name) {
		inv.localhost = h
	}
}

// ensureHost finds or makes a host. The port and the origin, a layer that names
// the source, count on its first mention only.
func (inv *Inventory) ensureHost(name string, port int, at place, origin *layer) (*Host, error) {
	if h := inv.hostByName[name]; h != nil {
		return h, nil
	}
	if name == "" || strings.ContainsFunc(name, func(r rune) bool { return r < ' ' || r == 0x7f }) {
		return nil, at.errorf("%q is not a valid host name", name)
	}
	h := newHost(name)
	if origin != nil {
		h.inline = append(h.inline, origin)
	}
	if port != 0 {
		l := new(layer)
		l.define("ansible_port", starlark.MakeInt(port), at)
		h.inline = append(h.inline, l)
	}
	inv.register(h)
	return h, nil
}
