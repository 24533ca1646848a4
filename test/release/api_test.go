package release

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"reflect"
	"strings"
	"testing"
)

func TestTheGoAPIIsKept(t *testing.T) {
	t.Parallel()
	expectKept(t, "api.txt", describeAPI(loadPackages(t, "proxy", "sentinel", "route", "health", "metrics")))
}

// loadPackages reads the compiler's own account of each package.
func loadPackages(t *testing.T, names ...string) []*types.Package {
	list := exec.CommandContext(t.Context(), "go", "list", "-trimpath", "-export", "-f", "{{.ImportPath}} {{.Export}}")
	for _, name := range names {
		list.Args = append(list.Args, module+name)
	}
	list.Env, list.Stderr = append(os.Environ(), "CGO_ENABLED=0"), t.Output()
	output, err := list.Output()
	check(t, err)
	files := map[string]string{}
	for line := range strings.Lines(string(output)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		files[path] = file
	}
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(files[path]) })
	var packages []*types.Package
	for _, name := range names {
		p, err := compiled.Import(module + name)
		check(t, err)
		packages = append(packages, p)
	}
	return packages
}

// api describes what a caller can write. The names of parameters are no part of
// that, and neither is the package in which an alias's type is defined.
type api struct {
	publicNames map[types.Type]string
	facts       []string
}

func describeAPI(packages []*types.Package) []string {
	a := &api{publicNames: map[types.Type]string{}}
	var exported []types.Object
	for _, p := range packages {
		for _, name := range p.Scope().Names() {
			if token.IsExported(name) {
				exported = append(exported, p.Scope().Lookup(name))
			}
		}
	}
	for _, object := range exported {
		typeName, ok := object.(*types.TypeName)
		if ok && (!typeName.IsAlias() || a.publicNames[types.Unalias(object.Type())] == "") {
			a.publicNames[types.Unalias(object.Type())] = qualified(object)
		}
	}
	for _, object := range exported {
		a.describe(object)
	}
	return a.facts
}

func qualified(object types.Object) string { return object.Pkg().Name() + "." + object.Name() }

func (a *api) add(format string, args ...any) {
	a.facts = append(a.facts, fmt.Sprintf(format, args...))
}

func (a *api) describe(object types.Object) {
	name := qualified(object)
	switch object := object.(type) {
	case *types.Const:
		a.add("%s const %s = %s", name, a.spell(object.Type()), object.Val().ExactString())
	case *types.Var:
		a.add("%s var %s", name, a.spell(object.Type()))
	case *types.Func:
		a.add("%s %s", name, a.spell(object.Type()))
	case *types.TypeName:
		a.describeType(name, object.Type())
	}
}

func (a *api) describeType(name string, t types.Type) {
	if fields, ok := t.Underlying().(*types.Struct); ok {
		a.add("%s type struct", name)
		a.describeFields(name, t, fields)
	} else {
		// An interface is one fact, since a further method would break those who implement it.
		a.add("%s type %s", name, a.spell(t.Underlying()))
	}
	if types.Comparable(t) {
		a.add("%s is comparable", name)
	}
	for receiver, t := range map[string]types.Type{"value": t, "pointer": types.NewPointer(t)} {
		for method := range types.NewMethodSet(t).Methods() {
			if method.Obj().Exported() {
				a.add("%s.%s %s method %s", name, method.Obj().Name(), receiver, a.spell(method.Type()))
			}
		}
	}
}

// describeFields tells promoted fields from direct ones, which a literal can set too.
func (a *api) describeFields(name string, outer types.Type, fields *types.Struct) {
	for i := range fields.NumFields() {
		field := fields.Field(i)
		if found, path, _ := types.LookupFieldOrMethod(outer, true, nil, field.Name()); found == field {
			a.add("%s.%s field %s", name, field.Name(), a.spell(field.Type()))
			if len(path) == 1 {
				a.add("%s.%s can be set in a literal", name, field.Name())
			}
			if tag, ok := reflect.StructTag(fields.Tag(i)).Lookup("json"); ok {
				a.add("%s.%s json %s", name, field.Name(), tag)
			}
		}
		if inner, ok := field.Type().Underlying().(*types.Struct); ok && field.Embedded() {
			a.describeFields(name, outer, inner)
		}
	}
}

func (a *api) spell(t types.Type) string {
	switch t := types.Unalias(t).(type) {
	case *types.Named:
		if name, ok := a.publicNames[t]; ok {
			return name
		}
	case *types.Pointer:
		return "*" + a.spell(t.Elem())
	case *types.Slice:
		return "[]" + a.spell(t.Elem())
	case *types.Map:
		return "map[" + a.spell(t.Key()) + "]" + a.spell(t.Elem())
	case *types.Signature:
		parameters := a.spellAll(t.Params())
		if last := len(parameters) - 1; t.Variadic() {
			parameters[last] = "..." + strings.TrimPrefix(parameters[last], "[]")
		}
		return fmt.Sprintf("func(%s) (%s)", strings.Join(parameters, ", "), strings.Join(a.spellAll(t.Results()), ", "))
	}
	return types.TypeString(types.Unalias(t), nil)
}

func (a *api) spellAll(tuple *types.Tuple) []string {
	var all []string
	for v := range tuple.Variables() {
		all = append(all, a.spell(v.Type()))
	}
	return all
}
