package chart

import (
	"errors"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"text/template"
	"time"

	"github.com/clusterctl/clusterctl/model/sources"
)

func TestATemplateThatNeverEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		files, err := Read(t.Context(), fstest.MapFS{
			"Chart.yaml": {Data: []byte("{apiVersion: v2, name: shop, version: 1.0.0}")}, "templates/a.yaml": {
				Data: []byte("{{ forever }}"),
			},
		}, ".", nil)
		if err != nil {
			t.Fatal(err)
		}
		c, err := New(t.Context(), files, nil, true)
		if err != nil {
			t.Fatal(err)
		}
		// It waits rather than loops, so that the test's clock moves.
		funcs := template.FuncMap{"forever": func() string { <-t.Context().Done(); return "" }}
		_, err = c.Render(t.Context(), Input{
			KubeVersion: "v1.34.0", Funcs: funcs, Enter: func(string) {}, Leave: func() {},
		})
		if !errors.Is(err, ErrLimit) ||
			!strings.HasPrefix(err.Error(), "shop/templates/a.yaml: rendering it takes more than 30s") {
			t.Errorf("got %v", err)
		}
	})
}

func TestWaitingForATurnDoesNotCountTowardsTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		turns, shared := max(8, runtime.GOMAXPROCS(0)), &sources.Cache{}
		var builds sync.WaitGroup
		began := time.Now()
		for range 3 * turns {
			builds.Go(func() {
				if _, err := bounded(TakingTurns(t.Context(), shared), "it", func() (bool, error) {
					time.Sleep(maxTime / 2)
					return true, nil
				}); err != nil {
					t.Error(err)
				}
			})
		}
		if builds.Wait(); time.Since(began) != 3*maxTime/2 {
			t.Errorf("three turns of %s took %s", maxTime/2, time.Since(began))
		}
	})
}
