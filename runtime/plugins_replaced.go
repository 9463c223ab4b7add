package runtime

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/tasker/tasker/internal/ansible/jinja"
	"github.com/tasker/tasker/internal/ansible/plugins"
	"github.com/tasker/tasker/runtime/module"
)

// isReplaced reports whether a plugin folder of the plan or of a role has its own version of a built-in name.
func (vs *variables) isReplaced(name jinja.Plugin) bool {
	h := vs.host
	// Asking Ansible starts Python, so the folders must at least seem to have it.
	if !namesInFolders(h.run)[jinja.Plugin{Kind: name.Kind, Name: strings.TrimPrefix(name.Name, "ansible.legacy.")}] {
		return false
	}
	found, err := plugins.Find(h.context(), h.run.ansible(), pluginFolders(h), name)
	if err != nil && err.Error() != "" {
		vs.warnOnce("the " + string(name.Kind) + " " + name.Name + " is tasker's own, and not that of your plugin folder: " + err.Error())
	}
	return err == nil && !found.IsCore()
}

// namesInFolders has the lookups in the plugin folders, and the keys in the tables of their filters and tests.
func namesInFolders(r *run) map[jinja.Plugin]bool {
	type key struct{}
	names, _ := module.Cached(&r.cache, key{}, func() (map[jinja.Plugin]bool, error) { // it cannot fail
		names := map[jinja.Plugin]bool{}
		for _, dir := range append(roleFolders(r), r.onDisk(r.files.Dir)) {
			for _, kind := range []jinja.Kind{jinja.KindFilter, jinja.KindTest, jinja.KindLookup} {
				folder := filepath.Join(dir, string(kind)+"_plugins")
				entries, _ := os.ReadDir(folder) // most have none
				for _, entry := range entries {
					for _, name := range namesInPlugin(kind, filepath.Join(folder, entry.Name())) {
						names[jinja.Plugin{Kind: kind, Name: name}] = dir != ""
					}
				}
			}
		}
		return names, nil
	})
	return names
}

var tableKey = regexp.MustCompile(`(\w+)(?:['"]\s*:|\s*=)`)

func namesInPlugin(kind jinja.Kind, path string) (names []string) {
	stem, isPython := strings.CutSuffix(filepath.Base(path), ".py")
	if !isPython {
		return nil
	} else if kind == jinja.KindLookup {
		return []string{stem}
	}
	source, _ := os.ReadFile(path) // Ansible passes over what it cannot read
	_, table, _ := strings.Cut(string(source), "def "+string(kind)+"s(")
	for _, match := range tableKey.FindAllStringSubmatch(table, -1) {
		names = append(names, match[1])
	}
	return names
}
