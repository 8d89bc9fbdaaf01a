package generated

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"reflect"
	"sync"
	"text/template"
)

// throwawayKey never reaches a cluster or the output.
var throwawayKey = sync.OnceValue(func() string {
	key, _ := rsa.GenerateKey(rand.Reader, 2048) // The size is valid.
	return string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}))
})

// useOneKey has Sprig's functions share one RSA key. Making one takes longer than most charts do, and a render that is
// only checked needs no more than a valid one.
func useOneKey(funcs template.FuncMap) {
	generate, _ := funcs["genPrivateKey"].(func(string) string)
	funcs["genPrivateKey"] = func(kind string) string {
		if kind == "" || kind == "rsa" {
			return throwawayKey()
		}
		return generate(kind)
	}
	for _, name := range []string{"genCA", "genSelfSignedCert", "genSignedCert"} {
		withKey := reflect.ValueOf(funcs[name+"WithKey"])
		funcs[name] = reflect.MakeFunc(reflect.TypeOf(funcs[name]), func(arguments []reflect.Value) []reflect.Value {
			return withKey.Call(append(arguments, reflect.ValueOf(throwawayKey())))
		}).Interface()
	}
}
