package kubeapi

import (
	"context"
	"net/http"
	"strconv"
	"strings"
)

// Log returns the last lines of a container's log, or of its previous run's.
func (c *Client) Log(ctx context.Context, namespace, pod, container string, lines int, previous bool) (string, error) {
	const mostBytes = 1 << 20
	reply, err := c.do(ctx, c.request(http.MethodGet, Pods(), namespace, pod).SubResource("log").
		Param("container", container).Param("previous", strconv.FormatBool(previous)).
		Param("tailLines", strconv.Itoa(lines)).Param("limitBytes", strconv.Itoa(mostBytes)))
	log := string(reply.Body)
	if len(log) >= mostBytes { // The limit may have cut a sensitive value in two, and then no search would find it.
		log = log[:strings.LastIndex(log, "\n")+1]
	}
	return log, err
}
