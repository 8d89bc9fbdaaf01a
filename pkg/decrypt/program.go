// Package decrypt runs the sops program on encrypted files.
package decrypt

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/clusterctl/clusterctl/model/sops"
	"github.com/clusterctl/clusterctl/upup/parallel"
)

// The exit statuses of sops.
const (
	damagedValue = 25
	wrongMAC     = 51
	noKey        = 128
)

// Program is the sops on PATH, with the caller's environment and so their keys. It decrypts each file once, since a key
// may need a touch or a request. The zero value is ready, and safe for concurrent use.
type Program struct{ results parallel.Memo[file, []byte] }

type file struct {
	format sops.Format
	digest [sha256.Size]byte
}

// Decrypt returns a file's plain text, which passes only through pipes and must not be changed. An error's text is to
// follow the file's name.
func (p *Program) Decrypt(ctx context.Context, name string, encrypted []byte) (plain []byte, err error) {
	format, err := sops.FormatOf(name, encrypted)
	if err != nil {
		return nil, err
	}
	key := file{format, sha256.Sum256(encrypted)}
	return p.results.Get(key, func() ([]byte, error) {
		plain, err := run(ctx, format, encrypted)
		if err != nil {
			p.results.Forget(key) // A later call may have the key, or more time.
		}
		return plain, err
	})
}

// output is cmd.Output, but reads to the end: WaitDelay would cut off what is still in the pipe.
func output(ctx context.Context, cmd *exec.Cmd) ([]byte, error) {
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = stdout.Close() })() // a wrapper's child may keep it open
	plain, err := io.ReadAll(stdout)
	return plain, cmp.Or(err, cmd.Wait())
}

func run(ctx context.Context, format sops.Format, encrypted []byte) ([]byte, error) {
	// Decrypting needs no .sops.yaml, but fails at a broken one. Releases before 3.9 need standard input named.
	cmd := exec.CommandContext(ctx, "sops", "--config", os.DevNull, "--decrypt", "--input-type", string(format),
		"--output-type", string(format), "/dev/stdin")
	cmd.Env = append([]string{"GOGC=400"}, os.Environ()...) // Most of its short life goes to starting up.
	var stderr bytes.Buffer
	// The MAC is of the values, so what a checkout on Windows adds can go.
	cmd.Stdin = bytes.NewReader(bytes.ReplaceAll(bytes.TrimPrefix(encrypted, []byte("\uFEFF")),
		[]byte("\r\n"), []byte("\n")))
	cmd.Stderr, cmd.WaitDelay = &stderr, time.Second
	plain, err := output(ctx, cmd)
	switch {
	case err == nil, errors.Is(err, exec.ErrWaitDelay): // an agent that it started may keep standard error
		return plain, nil
	case ctx.Err() != nil:
		return nil, fmt.Errorf("was not decrypted: %w", context.Cause(ctx))
	case errors.Is(err, exec.ErrNotFound):
		return nil, fmt.Errorf("%w without the program sops: install it, and put it on PATH", sops.ErrNoKey)
	}
	// Only before it has the key is what sops says harmless. Later it prints a digest of the values, or one of them.
	switch cmd.ProcessState.ExitCode() {
	case noKey:
		return nil, fmt.Errorf("%w with your keys: set SOPS_AGE_KEY_FILE, or log in to its key service. sops says: %s",
			sops.ErrNoKey, reasons(stderr.String()))
	case wrongMAC:
		return nil, errors.New(
			"does not match its MAC, so it was changed without sops: restore it, and make the change with `sops edit`")
	case damagedValue:
		return nil, errors.New(
			"has an encrypted value that was moved or damaged: restore it, and make the change with `sops edit`")
	}
	return nil, fmt.Errorf("was not decrypted: sops: %w: `sops decrypt` on it shows why", err)
}

// reasons puts the indented lines of the report, which say why each key failed, on one line.
func reasons(report string) string {
	var words []string
	for line := range strings.Lines(report) {
		if strings.HasPrefix(line, " ") {
			words = append(words, strings.Fields(strings.TrimLeft(line, " -|"))...)
		}
	}
	return strings.Join(words, " ")
}
