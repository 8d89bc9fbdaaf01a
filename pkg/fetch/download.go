package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"
)

// limits bound each request.
type limits struct {
	file, index int64
	// A server has patience to answer, and again for each further stride of bytes; and total for all.
	patience, total time.Duration
}

const stride = 32 << 10

var defaultLimits = limits{file: 64 << 20, index: 256 << 20, patience: 30 * time.Second, total: 10 * time.Minute}

// Progress is the state of one download.
type Progress struct {
	// URL holds no credentials.
	URL string
	// Total is -1 if the server does not say.
	Received, Total int64
	// Done is set in the last report, whether or not the download succeeded.
	Done bool
}

// statusError is an answer other than 200. It leaves out the server's own words, which may repeat the request.
type statusError struct {
	url  string
	code int
	// login is the command that stores credentials for this kind of server.
	login string
}

func (e statusError) Error() string {
	text := fmt.Sprintf("%s answered %d %s", e.url, e.code, http.StatusText(e.code))
	if e.login != "" && (e.code == http.StatusUnauthorized || e.code == http.StatusForbidden) {
		text += fmt.Sprintf(": check the name, and store credentials for this host with %q", e.login)
	}
	return text
}

// get downloads a whole file.
func (f *Fetcher) get(
	ctx context.Context, client doer, location *url.URL, header http.Header,
) (content []byte, err error) {
	err = f.stream(ctx, client, location, header, f.limits.file, func(body io.Reader) error {
		content, err = io.ReadAll(body)
		return err
	})
	if err == nil && len(content) == 0 {
		// Taken as a manifest, it would prune all that the source had.
		err = fmt.Errorf("%s sent an empty file", Public(location.String()))
	}
	return content, err
}

type doer interface {
	Do(*http.Request) (*http.Response, error)
}

// stream hands a body of at most limit bytes to read, and reports progress.
func (f *Fetcher) stream(
	ctx context.Context, client doer, location *url.URL, header http.Header, limit int64, read func(io.Reader) error,
) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, location.String(), nil)
	if err != nil {
		return err
	}
	if header != nil {
		request.Header = header
	}
	body := &meter{progress: Progress{URL: Public(location.String()), Total: -1}, limit: limit, fetcher: f}
	body.report()
	defer func() {
		body.progress.Done = true
		body.report()
	}()
	response, err := client.Do(request)
	if err != nil {
		return withoutURL(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return statusError{url: Public(response.Request.URL.String()), code: response.StatusCode}
	}
	body.Reader, body.progress.Total = response.Body, response.ContentLength
	err = read(body)
	if body.err != nil {
		return body.err // the cause, whatever a parser has made of it
	}
	return err
}

// withoutURL drops the method and the whole URL that net/http puts before a cause.
func withoutURL(err error) error {
	if inner, ok := errors.AsType[*url.Error](err); ok {
		if errors.Is(inner.Err, io.EOF) {
			return errors.New("the server closed the connection without an answer")
		}
		return inner.Err
	}
	return err
}

// meter counts a body's bytes.
type meter struct {
	io.Reader
	progress Progress
	limit    int64
	fetcher  *Fetcher
	err      error
}

func (m *meter) report() { tell(m.fetcher, m.fetcher.options.Progress, m.progress) }

func (m *meter) Read(buffer []byte) (int, error) {
	n, err := m.Reader.Read(buffer)
	m.progress.Received += int64(n)
	switch {
	case max(m.progress.Received, m.progress.Total) > m.limit:
		m.err = fmt.Errorf("%s is larger than the limit of %d MiB", m.progress.URL, m.limit>>20)
	case errors.Is(err, io.ErrUnexpectedEOF):
		m.err = fmt.Errorf("the download of %s was truncated after %d bytes: try again",
			m.progress.URL, m.progress.Received)
	case err != nil && !errors.Is(err, io.EOF):
		m.err = err
	default:
		m.report()
		return n, err
	}
	return 0, m.err
}
