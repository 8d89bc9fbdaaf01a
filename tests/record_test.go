package tests

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/clusterctl/clusterctl/tests/internal/checkout"
)

const module = "github.com/clusterctl/clusterctl"

// promised lists, for each package, the Go names that the manual shows. A star stands for any name.
var promised = map[string]string{
	"clusterctl": `Load Read LockSources Plan Update Apply PlanDelete Delete Status ErrIncomplete ErrUnfinished ErrStale
		Spec Spec.Validate Result Result.Plan Result.Save Result.Apply Options Options.* Events Events.Executing`,
	"upup": `Key Task Meta Meta.Key Meta.Needs Meta.After Meta.Input Target Survey Survey.Changes Create Update
		Change Change.Task Change.Action Change.Address Change.Fields Change.Why Change.Bundle Change.Stage
		NewGraph NewPlan PlanOptions Bind Plan Plan.Changes Plan.Execute ExecuteOptions ExecuteOptions.Parallelism
		Retry ErrRefused Grant Grant.* Adopt ForceConflicts AllowDestructive AllowMassDeletion RemoveAdditions`,
	"tasks/scaleway": `Credentials Credentials.APIURL Credentials.AccessKey Credentials.SecretKey`,
	"pkg/health":     `*`,
	"pkg/sandbox": `Start Options Options.Zones Options.NoKubernetes Sandbox Sandbox.Close
		Sandbox.Kubeconfig Sandbox.DNS StartDNS DNS DNS.URL DNS.AccessKey DNS.SecretKey
		DNS.Close DNS.SetFaults DNS.SetBehavior DNSFault DNSFault.* DNSBehavior DNSBehavior.*`,
	"pkg/sandbox/sandboxtest": `Start Tool Shared`,
}

func isPromised(pkg, name string) bool {
	return slices.ContainsFunc(strings.Fields(promised[pkg]), func(pattern string) bool {
		matches, _ := filepath.Match(pattern, name) // The patterns are valid.
		return matches
	})
}

func TestRecordOfGoAPI(t *testing.T) {
	t.Parallel()
	checkout.Build(t) // So that go test reuses this result only while the sources stay as they are.
	exports := map[string]string{}
	for line := range strings.Lines(output(t, "go", "list", "-export", "-deps", "-f", "{{.ImportPath}} {{.Export}}",
		module+"/...")) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		exports[path] = file
	}
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(exports[path])
	})
	var lines []string
	for path := range exports {
		name, ours := strings.CutPrefix(path, module+"/")
		if path == module {
			name, ours = "clusterctl", true
		}
		if !ours || promised[name] == "" {
			continue
		}
		pkg, err := compiled.Import(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, identifier := range pkg.Scope().Names() {
			if !token.IsExported(identifier) || !isPromised(name, identifier) {
				continue
			}
			hasMember := func(member string) bool { return isPromised(name, identifier+"."+member) }
			for _, promise := range promisesOf(pkg.Scope().Lookup(identifier), hasMember) {
				lines = append(lines, name+": "+promise)
			}
		}
	}
	compareWithRecord(t, "api.txt", lines)
}

// promisesOf gives a line for each thing about a declaration that other code could depend on.
func promisesOf(object types.Object, hasMember func(name string) bool) []string {
	spell := func(t types.Type) string {
		return types.TypeString(t, func(p *types.Package) string {
			if p == object.Pkg() {
				return ""
			}
			return p.Name()
		})
	}
	switch object := object.(type) {
	case *types.Const:
		return []string{
			fmt.Sprintf("const %s %s = %s", object.Name(), spell(object.Type()), object.Val().ExactString()),
		}
	case *types.Var:
		return []string{fmt.Sprintf("var %s %s", object.Name(), spell(object.Type()))}
	case *types.Func:
		return []string{"func " + object.Name() + signatureOf(object, spell)}
	}
	name := spell(object.Type())
	var lines []string
	switch underlying := object.Type().Underlying().(type) {
	case *types.Interface:
		// One line, since a new method breaks those who implement the interface.
		var methods []string
		for method := range underlying.Methods() {
			methods = append(methods, method.Name()+signatureOf(method, spell))
		}
		return []string{fmt.Sprintf("type %s interface { %s }", name, strings.Join(methods, "; "))}
	case *types.Struct:
		lines = append(lines, "type "+name+" struct")
		for _, field := range fieldsOf(underlying, spell) {
			if hasMember(strings.Fields(field)[0]) {
				lines = append(lines, "field "+object.Name()+"."+field)
			}
		}
	default:
		lines = append(lines, "type "+name+" "+spell(underlying))
	}
	byValue := types.NewMethodSet(object.Type())
	for method := range types.NewMethodSet(types.NewPointer(object.Type())).Methods() {
		if f := method.Obj().(*types.Func); f.Exported() && hasMember(f.Name()) {
			receiver := object.Name()
			if byValue.Lookup(f.Pkg(), f.Name()) == nil {
				receiver = "*" + receiver
			}
			lines = append(lines, fmt.Sprintf("method (%s) %s%s", receiver, f.Name(), signatureOf(f, spell)))
		}
	}
	return lines
}

// fieldsOf includes those that an embedded struct lends, and the names under which fields are stored.
func fieldsOf(s *types.Struct, spell func(types.Type) string) []string {
	var fields []string
	for i := range s.NumFields() {
		field := s.Field(i)
		if inner, ok := field.Type().Underlying().(*types.Struct); ok && field.Embedded() {
			fields = append(fields, fieldsOf(inner, spell)...)
		}
		if !field.Exported() {
			continue
		}
		line := field.Name() + " " + spell(field.Type())
		if stored, _, _ := strings.Cut(reflect.StructTag(s.Tag(i)).Get("json"), ","); stored != "" {
			line += " json:" + stored
		}
		fields = append(fields, line)
	}
	return fields
}

// signatureOf leaves out the parameters' names, which no caller depends on.
func signatureOf(f *types.Func, spell func(types.Type) string) string {
	unnamed := func(tuple *types.Tuple) *types.Tuple {
		var variables []*types.Var
		for variable := range tuple.Variables() {
			variables = append(variables, types.NewParam(token.NoPos, nil, "", variable.Type()))
		}
		return types.NewTuple(variables...)
	}
	s := f.Signature()
	var typeParameters strings.Builder
	for parameter := range s.TypeParams().TypeParams() {
		fmt.Fprintf(&typeParameters, "[%s %s]", parameter, spell(parameter.Constraint()))
	}
	return typeParameters.String() + strings.TrimPrefix(
		spell(types.NewSignatureType(nil, nil, nil, unnamed(s.Params()), unnamed(s.Results()), s.Variadic())), "func")
}

var flagInHelp = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[\w-]+)( [^ \[]+)?(\[=)?.*?  `)

func TestRecordOfCommands(t *testing.T) {
	t.Parallel()
	binary := checkout.Build(t)
	var lines []string
	var visit func(words []string, parentHelp string)
	visit = func(words []string, parentHelp string) {
		command := strings.Join(append([]string{"clusterctl"}, words...), " ")
		lines = append(lines, command)
		help := output(t, binary, append(words, "--help")...)
		if help == parentHelp { // An argument, not a command.
			return
		}
		_, flags, _ := strings.Cut(help, "\nFlags:\n")
		for _, match := range flagInHelp.FindAllStringSubmatch(flags, -1) {
			value := ""
			if match[4] != "" {
				value = "[=VALUE]"
			} else if match[3] != "" {
				value = " VALUE"
			}
			lines = append(lines, command+" "+match[2]+value)
			if match[1] != "" {
				lines = append(lines, command+" "+match[1]+" is "+match[2])
			}
		}
		completions, _, _ := strings.Cut(
			"\n"+output(t, binary, slices.Concat([]string{"__completeNoDesc"}, words, []string{""})...), "\n:")
		for word := range strings.FieldsSeq(completions) {
			if word != "help" && !strings.HasPrefix(word, "-") {
				visit(append(slices.Clip(words), word), help)
			}
		}
	}
	visit(nil, "")
	compareWithRecord(t, "commands.txt", lines)
}

func compareWithRecord(t *testing.T, name string, lines []string) {
	path := filepath.Join("testdata", name)
	slices.Sort(lines)
	if *update {
		if err := os.WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	recorded := strings.FieldsFunc(string(content), func(r rune) bool { return r == '\n' || r == '\r' })
	if broken := without(recorded, lines); broken != "" {
		t.Errorf("%s promises what is now gone or different, which breaks those who use it:\n%s", path, broken)
	}
	if added := without(lines, recorded); added != "" {
		t.Errorf("this is new. If it is to be promised for good, record it with `make api`:\n%s", added)
	}
}

func without(lines, others []string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(lines), func(line string) bool {
		return slices.Contains(others, line)
	}), "\n")
}

func output(t *testing.T, name string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, &stderr)
	}
	return string(stdout)
}
