package kustomize

import (
	"encoding/json"
	"fmt"
	"path"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/clusterctl/clusterctl/model/sources"
)

// addedFolder is where a component that exists only in memory seems to be. The files of the folder above are in it too.
const addedFolder = "/.clusterctl-component"

// restate says the same without the deprecated fields, of which the library would warn on standard error. Only vars
// have no other spelling.
//
// `kustomize edit fix` turns both old kinds of patch into patches, which changes the result: JSON patches run later
// than those, after namespace and labels. Components keep each step in its place.
func (f *fileSystem) restate(dir string, k types.Kustomization) ([]byte, error) {
	if k.CommonLabels != nil {
		k.Labels, k.CommonLabels = append(k.Labels, types.Label{Pairs: k.CommonLabels, IncludeSelectors: true}), nil
	}
	early, earlyDir := types.Kustomization{}, dir+addedFolder
	if len(k.PatchesStrategicMerge) > 0 {
		first, firstDir := types.Kustomization{}, earlyDir+addedFolder
		paths := make([]string, len(k.PatchesStrategicMerge))
		for i, patch := range k.PatchesStrategicMerge {
			paths[i] = f.move(string(patch), dir, firstDir)
		}
		first.Transformers = []string{plugin("PatchStrategicMergeTransformer", 0, map[string]any{"paths": paths})}
		early.Components = []string{f.addComponent(firstDir, first)}
	}
	if len(k.PatchesJson6902) > 0 {
		for _, patch := range k.Patches {
			patch.Path = f.move(patch.Path, dir, earlyDir)
			early.Patches = append(early.Patches, patch)
		}
		early.Namespace, early.NamePrefix, early.NameSuffix, early.Labels, early.CommonAnnotations = k.Namespace,
			k.NamePrefix, k.NameSuffix, k.Labels, k.CommonAnnotations
		k.Patches, k.Namespace, k.NamePrefix, k.NameSuffix, k.Labels, k.CommonAnnotations = nil, "", "", "", nil, nil
		for i, patch := range k.PatchesJson6902 {
			early.Transformers = append(early.Transformers, plugin("PatchJson6902Transformer", i,
				map[string]any{"target": patch.Target, "path": f.move(patch.Path, dir, earlyDir),
					"jsonOp": patch.Patch}))
		}
	}
	if len(early.Components)+len(early.Transformers) > 0 {
		k.Components = append(k.Components, f.addComponent(earlyDir, early))
	}
	k.PatchesStrategicMerge, k.PatchesJson6902 = nil, nil
	k.MetaData = &types.ObjectMeta{} // or one that held only empty lists would now be refused as empty
	return json.Marshal(k)
}

// move returns the path by which a component finds a file of dir. Text, and a file elsewhere, are the library's to
// judge.
func (f *fileSystem) move(written, dir, component string) string {
	resolved, err := f.resolve(sources.Join(dir, written))
	if written == "" || err != nil {
		return written
	}
	if inside, found := strings.CutPrefix(resolved, strings.TrimSuffix(dir, "/")+"/"); found {
		return path.Join(component, inside)
	}
	return resolved
}

func (f *fileSystem) addComponent(dir string, component types.Kustomization) (name string) {
	component.APIVersion, component.Kind = types.ComponentVersion, types.ComponentKind
	f.added[path.Join(dir, konfig.DefaultKustomizationFileName())], _ = json.Marshal(component) // it was read from JSON
	return path.Base(dir)
}

func plugin(kind string, number int, settings map[string]any) string {
	settings["apiVersion"], settings["kind"], settings["metadata"] = "builtin", kind, map[string]string{
		"name": fmt.Sprint("patch-", number),
	}
	text, _ := json.Marshal(settings) // it was read from JSON
	return string(text)
}
