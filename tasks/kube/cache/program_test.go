package cache

import (
	"runtime/debug"
	"strings"
	"testing"
)

func TestOnlyBuildsOfTheSameSourceShareEntries(t *testing.T) {
	const release = "go\tgo1.26.0\npath\texample.com/cmd\nmod\texample.com\tv1.0.0\t\n" +
		"dep\thelm.sh/helm\tv4.0.0\th1:sum=\nbuild\t-tags=some\nbuild\tGOARCH=amd64\nbuild\tGOOS=linux\n" +
		"build\tGOAMD64=v1\nbuild\tvcs.revision=abc\nbuild\tvcs.modified=false\n"
	source := func(text string) string {
		info, err := debug.ParseBuildInfo(text)
		if err != nil {
			t.Fatal(err)
		}
		info.GoVersion = strings.Fields(text)[1]
		return sourceOf(*info)
	}
	for _, c := range []struct{ from, to, want string }{
		{"GOOS=linux", "GOOS=darwin", "same"},
		{"GOARCH=amd64\nbuild\tGOOS=linux\nbuild\tGOAMD64=v1", "GOARCH=arm64\nbuild\tGOARM64=v8.0", "same"},
		{"revision=abc", "revision=abd", "other"},
		{"go1.26.0", "go1.26.1", "other"},
		{"-tags=some", "-tags=none", "other"},
		{"modified=false", "modified=true", "unknown"},
		{"build\tvcs.modified=false\n", "", "unknown"},
		{"v4.0.0\th1:sum=\n", "v4.0.0\n=>\t../helm\t(devel)\t\n", "unknown"},
	} {
		got := "other"
		switch source(strings.Replace(release, c.from, c.to, 1)) {
		case "":
			got = "unknown"
		case source(release):
			got = "same"
		}
		if got != c.want {
			t.Errorf("with %q in place of %q the source is %s, want %s", c.to, c.from, got, c.want)
		}
	}
}
