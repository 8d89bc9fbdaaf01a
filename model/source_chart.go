package model

import (
	"context"
	"fmt"

	"github.com/clusterctl/clusterctl/tasks/kube"
)

func (e *entry) readChart(context.Context) ([]*kube.Manifest, error) {
	return nil, fmt.Errorf("%s: this version of clusterctl cannot read charts", e.source("chart"))
}
