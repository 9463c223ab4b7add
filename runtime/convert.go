package runtime

import (
	"errors"

	"github.com/tasker/tasker/internal/ansible/convert"
	"github.com/tasker/tasker/internal/ansible/playbook"
	"github.com/tasker/tasker/internal/control/planfs"
)

// Convert gives playbooks, and the folders of roles, as Starlark files. It writes nothing.
// Of the options, the library and the paths of roles and collections count.
func Convert(options Options, paths ...string) (*convert.Result, error) {
	if len(paths) == 0 {
		return nil, errors.New("there is nothing to convert")
	}
	r := &run{Options: options, files: planfs.New(nil, paths[0])}
	var names []string
	for _, m := range options.Library.Modules {
		names = append(names, m.Name)
	}
	for _, f := range options.Library.AllFunctions() {
		names = append(names, f.Name)
	}
	return convert.Convert(paths, convert.Options{Library: libraryOf(r), Predeclared: names, RolesPath: options.RolesPath, CollectionsPath: options.CollectionsPath,
		Overridden: func(action string, site playbook.Site) bool { return overridingModule(r, action, site) != "" }})
}
