package chart

import (
	"regexp"

	"github.com/Masterminds/semver/v3"
)

// KeepBuild has templates see the version that a release is running, if that is the chart's own with build metadata
// added. Flux adds a digest or a commit there, and charts put their version in the labels of their pods.
func (c *Chart) KeepBuild(running string) {
	own, err := semver.NewVersion(c.Version)
	other, otherErr := semver.NewVersion(running)
	if err == nil && otherErr == nil && own.Equal(other) && other.Metadata() != own.Metadata() &&
		(own.Metadata() == "" || regexp.MustCompile(`^[0-9a-f]{12}$`).MatchString(other.Metadata())) {
		if c.KeptVersion = running; c.loaded != nil {
			c.loaded.Metadata.Version = running
		}
	}
}
