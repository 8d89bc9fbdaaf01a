package controller

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
)

// No real server can be made to expire a watch on demand, so this one says what one would.
func TestAnExpiredWatchStartsAgainAndAsksForAPass(t *testing.T) {
	var lists atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch query := r.URL.Query(); {
		case !strings.Contains(r.Header.Get("Accept"), "as=PartialObjectMetadata"):
			t.Errorf("%s asks for whole objects", r.URL)
		case !query.Has("watch"):
			fmt.Fprintf(w, `{"kind": "List", "metadata": {"resourceVersion": "%d"}}`, lists.Add(1))
		case query.Get("resourceVersion") == "1":
			fmt.Fprint(w, `{"type": "ERROR", "object": {"apiVersion": "v1", "kind": "Status", "status": "Failure", `+
				`"reason": "Expired", "code": 410}}`)
		default:
			fmt.Fprint(w, `{"type": "MODIFIED", "object": {"apiVersion": "meta.k8s.io/v1", "kind": `+
				`"PartialObjectMetadata", "metadata": {"resourceVersion": "3"}}}`)
		}
	}))
	defer server.Close()
	reader, _, err := kubeapi.NewClients(&rest.Config{Host: server.URL}, "")
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	var wakes []bool
	newLoop(&controller{reader: reader}, nil).watch(ctx, kubeapi.Query{
		Resource: kubeapi.ConfigMaps(),
	}, func(urgent bool) {
		if ctx.Err() == nil {
			wakes = append(wakes, urgent)
		}
		if !urgent {
			stop()
		}
	})
	if fmt.Sprint(wakes) != "[true true false]" {
		t.Errorf("it woke with %v; want once for each start, and then for the event", wakes)
	}
}
