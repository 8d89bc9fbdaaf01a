package generated

import (
	"reflect"
	"text/template"
)

// useQuickKeys has Sprig's functions make elliptic keys. An RSA key takes longer than most charts do, and a render
// that is only checked needs no more than valid ones.
func useQuickKeys(funcs template.FuncMap) {
	generate, _ := funcs["genPrivateKey"].(func(string) string)
	funcs["genPrivateKey"] = func(kind string) string {
		if kind == "" || kind == "rsa" || kind == "dsa" {
			kind = "ecdsa"
		}
		return generate(kind)
	}
	for _, name := range []string{"genCA", "genSelfSignedCert", "genSignedCert"} {
		withKey := reflect.ValueOf(funcs[name+"WithKey"])
		funcs[name] = reflect.MakeFunc(reflect.TypeOf(funcs[name]), func(arguments []reflect.Value) []reflect.Value {
			return withKey.Call(append(arguments, reflect.ValueOf(generate("ecdsa"))))
		}).Interface()
	}
}
