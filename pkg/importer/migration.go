package importer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/clusterctl/clusterctl/model/sources"
	"github.com/clusterctl/clusterctl/pkg/importer/internal/tree"
	"github.com/clusterctl/clusterctl/upup/printable"
)

// maxApplications ends the import of a repository that generates them without end.
const maxApplications = 5000

var errOffline = errors.New("nothing is downloaded with --offline")

// Workspace is where a repository is imported.
type Workspace struct {
	// Files is the disk, and Dir the folder in it where the spec will be saved. All paths start from there.
	Files fs.FS
	Dir   string
	// Out is the folder for the files that the spec needs. It defaults to imported/NAME.
	Out string
	// Root is the repository's top folder, if it is not to be searched for.
	Root string
	// Fetch reads other repositories and charts. If it is nil, the notes say what was assumed of them.
	Fetch func(context.Context, sources.Remote) ([]byte, error)
}

// migration is the state of an import from a tool that deploys a repository.
type migration struct {
	*conversion
	Workspace
	ctx   context.Context
	disk  *tree.Tree
	trees map[sources.Remote]*tree.Tree

	entries []*manifest
	names   map[string]bool
	// owners has the first entry that has each object.
	owners map[string]*manifest
	// varsFrom lists the spec's files of variables, and supplied the variables that each run must be given.
	varsFrom []string
	supplied map[string]string

	kubeContext      string
	remarks, omitted []remark
	found            int
}

// remark is a note that many files may share.
type remark struct{ file, text string }

func newMigration(ctx context.Context, in Workspace, options Options) (*migration, error) {
	c, err := newConversion(options)
	if err != nil {
		return nil, err
	}
	c.defaultName()
	if in.Fetch == nil {
		in.Fetch = func(context.Context, sources.Remote) ([]byte, error) { return nil, errOffline }
	}
	in.Out = cmp.Or(in.Out, path.Join("imported", c.Name))
	return &migration{
		conversion: c, Workspace: in, ctx: ctx, disk: &tree.Tree{Files: in.Files, Dir: in.Dir, Fetch: in.Fetch},
		trees: map[sources.Remote]*tree.Tree{}, names: map[string]bool{}, owners: map[string]*manifest{},
		supplied: map[string]string{},
	}, nil
}

// remote returns the files of another repository. With an error, the tree has only its address.
func (m *migration) remote(url, ref string) (*tree.Tree, error) {
	source := sources.Remote{Git: withoutCredentials(url), Version: ref}
	if known := m.trees[source]; known != nil {
		return known, nil
	}
	t := &tree.Tree{Dir: ".", URL: source.Git, Ref: ref, Fetch: m.Fetch}
	packed, err := m.Fetch(m.ctx, source)
	if err == nil {
		t.Files, err = sources.OpenTree(packed)
	}
	if err != nil {
		t.Files = tree.Overlay{}.Added
		return t, err
	}
	m.trees[source] = t
	return t, nil
}

// findRoot chooses, among a folder and those above it, the one from which most of the paths lead somewhere.
func (m *migration) findRoot(dir string, paths []string) string {
	top := m.disk.Checkout(dir).Top
	best, most := cmp.Or(top, dir), 0
	candidates := m.disk.Ancestors(dir)
	for _, candidate := range candidates[:len(candidates)-1] { // The top of the disk has names such as app and srv.
		found := 0
		for _, at := range paths {
			if path.Join("/", at) != "/" && m.disk.Exists(m.disk.Inside(candidate, at)) {
				found++
			}
		}
		if found > most || found == most && candidate == top {
			best, most = candidate, found
		}
		if candidate == top {
			break
		}
	}
	return best
}

// remark notes something about a place. Equal texts are printed once, with all their files.
func (m *migration) remark(at value, format string, args ...any) {
	at.dismiss()
	m.remarks = append(m.remarks, remark{at.file, fmt.Sprintf(format, args...)})
}

// omit is remark for a setting that the spec does not have, if it is set.
func (m *migration) omit(at value, reason string) {
	if at.dismiss(); at.isSet() {
		m.omitted = append(m.omitted, remark{at.file, strings.TrimSuffix(at.field()+" ("+reason+")", " ()")})
	}
}

// omitRest omits each key of the mappings that the importer has not dealt with.
func (m *migration) omitRest(mappings ...value) {
	for _, v := range mappings {
		for _, key := range v.names(func(key *yaml.Node) bool { return !m.asked[key] }) {
			m.omit(v.peek(key), "")
		}
	}
}

// skip names an application that has no entry.
func (m *migration) skip(at value, subject, format string, args ...any) {
	at.path = ""
	if line := at.say("%s: %s", subject, fmt.Sprintf(format, args...)); !slices.Contains(m.result.LeftOut, line) {
		m.result.LeftOut = append(m.result.LeftOut, line)
	}
}

// hasName skips an object that no cluster can have, and so none runs.
func (m *migration) hasName(o object) bool {
	isValid := len(validation.IsDNS1123Subdomain(o.name)) == 0
	if !isValid {
		m.skip(m.valueOf(o.File, "", nil), o.String(), "its metadata.name is missing, or is not a valid name")
	}
	return isValid
}

// count reports whether one more application may be imported.
func (m *migration) count() bool {
	if m.found++; m.found == maxApplications+1 {
		m.errs = append(m.errs, fmt.Errorf("there are more than %d applications, which is the limit: import a part "+
			"of them", maxApplications))
	}
	return m.found <= maxApplications && m.ctx.Err() == nil
}

// group returns a line for each set of files, with all that is said of just those. It names only so many of the files.
func group(remarks []remark, separator string, most int) (lines []string) {
	var texts, lists []string
	files, said := map[string]map[string]bool{}, map[string][]string{}
	for _, r := range remarks {
		if files[r.text] == nil {
			texts, files[r.text] = append(texts, r.text), map[string]bool{}
		}
		files[r.text][r.file] = true
	}
	for _, text := range texts {
		list := strings.Join(slices.Sorted(maps.Keys(files[text])), "\x00")
		if said[list] == nil {
			lists = append(lists, list)
		}
		said[list] = append(said[list], text)
	}
	for _, list := range lists {
		if separator != "" {
			said[list] = []string{strings.Join(said[list], separator)}
		}
		for _, text := range said[list] {
			if files := strings.Split(list, "\x00"); len(files) > 1 {
				lines = append(lines, text+"; in "+printable.List(files, most))
			} else {
				lines = append(lines, list+": "+text)
			}
		}
	}
	return lines
}

// report adds the remarks to the result. Where a line cannot name all its files, a file of notes does.
func (m *migration) report() {
	const mostFiles = 3
	lines := func(most int) (leftOut, notes []string) {
		return slices.Concat(m.result.LeftOut, group(m.omitted, ", ", most)),
			slices.Concat(m.result.Notes, group(m.remarks, "", most))
	}
	allLeftOut, allNotes := lines(len(m.omitted) + len(m.remarks))
	m.result.LeftOut, m.result.Notes = lines(mostFiles)
	if !slices.Equal(allLeftOut, m.result.LeftOut) || !slices.Equal(allNotes, m.result.Notes) {
		name := path.Join(m.Out, "notes.txt")
		m.result.Files = append(m.result.Files, File{name, fmt.Appendf(nil, "Left out:\n  %s\nNotes:\n  %s\n",
			printable.Text(strings.Join(allLeftOut, "\n  ")), printable.Text(strings.Join(allNotes, "\n  ")))})
		m.note("%s names all the files of each note", name)
	}
}
