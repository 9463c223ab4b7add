package inventory

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"go.starlark.net/starlark"
)

const maxGroupDepth = 200

// A Group is a named set of hosts and of other groups.
type Group struct {
	Name string

	hosts    []*Host // direct members
	children []*Group
	parents  []parent
	vars     layer // from inventory sources
	priority int
	depth    int // the longest path from "all"
}

type parent struct {
	*Group
	at place // where the child was named
}

func (inv *Inventory) ensureGroup(name string) *Group {
	g := inv.groupByName[name]
	if g == nil {
		g = &Group{Name: name, priority: 1}
		inv.groups = append(inv.groups, g)
		inv.groupByName[name] = g
	}
	return g
}

func (g *Group) add(h *Host) {
	if !slices.Contains(h.groups, g) {
		h.groups = append(h.groups, g)
		g.hosts = append(g.hosts, h)
	}
}

func (g *Group) adopt(child *Group, at place) {
	if !slices.ContainsFunc(child.parents, func(p parent) bool { return p.Group == g }) {
		child.parents = append(child.parents, parent{g, at})
		g.children = append(g.children, child)
	}
}

// define sets a variable of the group in an inventory source.
func (g *Group) define(name string, value starlark.Value, at place) error {
	if name != "ansible_group_priority" {
		g.vars.define(name, value, at)
		return nil
	}
	if text, ok := starlark.AsString(value); ok {
		if n, err := strconv.Atoi(text); err == nil {
			value = starlark.MakeInt(n)
		}
	}
	n, err := starlark.NumberToInt(value)
	if err != nil || starlark.AsInt(n, &g.priority) != nil {
		return at.errorf("ansible_group_priority of group %q must be a whole number", g.Name)
	}
	return nil
}

// Members returns the hosts of a group and of its descendants, breadth first.
func (inv *Inventory) Members(g *Group) []*Host {
	inv.membersMu.Lock()
	defer inv.membersMu.Unlock()
	hosts, ok := inv.members[g]
	if !ok {
		inv.walks++
		for _, member := range reach([]*Group{g}, func(g *Group) []*Group { return g.children }) {
			hosts = slices.Grow(hosts, len(member.hosts))
			for _, h := range member.hosts {
				if h.lastWalk != inv.walks {
					h.lastWalk, hosts = inv.walks, append(hosts, h)
				}
			}
		}
		hosts = slices.Clip(hosts)
		inv.members[g] = hosts
	}
	return hosts
}

// reach returns start and every group that next leads to, breadth first.
func reach(start []*Group, next func(*Group) []*Group) []*Group {
	var found []*Group
	seen := map[*Group]bool{}
	visit := func(groups []*Group) {
		for _, g := range groups {
			if !seen[g] {
				seen[g] = true
				found = append(found, g)
			}
		}
	}
	visit(start)
	for i := 0; i < len(found); i++ {
		visit(next(found[i]))
	}
	return found
}

// unique drops repeats in place, keeping the first of each.
func unique[T comparable](items []T) []T {
	seen := make(map[T]struct{}, len(items))
	return slices.DeleteFunc(items, func(item T) bool {
		n := len(seen)
		seen[item] = struct{}{}
		return len(seen) == n
	})
}

// ancestry returns the groups that a host belongs to, but for "all", weakest first.
func (inv *Inventory) ancestry(h *Host) []*Group {
	groups := reach(h.groups, func(g *Group) (parents []*Group) {
		for _, p := range g.parents {
			parents = append(parents, p.Group)
		}
		return parents
	})
	groups = slices.DeleteFunc(groups, func(g *Group) bool { return g == inv.all })
	slices.SortFunc(groups, func(a, b *Group) int {
		return cmp.Or(cmp.Compare(a.depth, b.depth), cmp.Compare(a.priority, b.priority), cmp.Compare(a.Name, b.Name))
	})
	return groups
}

// reconcile completes the graph once every source has been read.
func (inv *Inventory) reconcile() error {
	for _, g := range inv.groups {
		if g != inv.all && len(g.parents) == 0 {
			inv.all.adopt(g, place{})
		}
		if inv.hostByName[g.Name] != nil {
			inv.warn(place{}, "%q names both a host and a group; as a pattern it means the host", g.Name)
		}
	}
	if len(inv.all.parents) > 0 {
		return inv.all.parents[0].at.errorf(`"all" holds every group, so it cannot be a child of %q`, inv.all.parents[0].Name)
	}
	for _, g := range inv.groups {
		if err := g.measure(nil); err != nil {
			return err
		}
	}
	inv.regroup(inv.hosts)
	return nil
}

// measure sets the depth of g and its ancestors. path holds the descendants that led here.
func (g *Group) measure(path []string) error {
	if g.depth > 0 {
		return nil
	}
	path = append(path, g.Name)
	depth := 0
	for _, p := range g.parents {
		if i := slices.Index(path, p.Name); i >= 0 {
			return p.at.errorf("groups contain each other: %s", strings.Join(append(path[i:], p.Name), " is in "))
		}
		if len(path) <= maxGroupDepth {
			if err := p.measure(path); err != nil {
				return err
			}
		}
		if depth = max(depth, p.depth+1); max(depth, len(path)) > maxGroupDepth {
			return p.at.errorf("groups nest more than %d levels deep", maxGroupDepth)
		}
	}
	g.depth = depth
	return nil
}

// regroup makes "ungrouped" hold exactly those of the hosts that are in no real group.
func (inv *Inventory) regroup(hosts []*Host) {
	left := false
	for _, h := range hosts {
		if !slices.ContainsFunc(h.groups, func(g *Group) bool { return g != inv.all && g != inv.ungrouped }) {
			inv.ungrouped.add(h)
		} else if i := slices.Index(h.groups, inv.ungrouped); i >= 0 {
			h.groups, left = slices.Delete(h.groups, i, i+1), true
		}
	}
	if left {
		inv.ungrouped.hosts = slices.DeleteFunc(inv.ungrouped.hosts, func(h *Host) bool {
			return !slices.Contains(h.groups, inv.ungrouped)
		})
	}
}
