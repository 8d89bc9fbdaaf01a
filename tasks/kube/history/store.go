package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/lease"
	"github.com/clusterctl/clusterctl/upup/parallel"
)

// Store is a cluster's revisions, as they were when it was read and as it has written them since.
type Store struct {
	// Revisions has the oldest first.
	Revisions []*Revision
	// Marked is the revision that the cluster's inventory names. A run that stores none leaves 0 there.
	Marked int

	reader  *kubeapi.Client
	writer  *kubeapi.Client
	shared  parts
	secrets map[string]*unstructured.Unstructured // by name, without their data
	layers  parallel.Memo[string, []entry]
	removed bool

	// values is by the Secrets' names. It is nil until they are read, and valuesErr is set if they could not be.
	values    map[string]storedValues
	valuesErr error
}

// Query selects the Secrets that revisions are made of.
func Query() kubeapi.Query {
	return kubeapi.Query{Resource: kubeapi.Secrets(), Namespace: metav1.NamespaceSystem, Labels: Label}
}

// Read gets all revisions in one request, and checks each against its digests. Only a store with a writer can be
// changed.
func Read(ctx context.Context, reader, writer *kubeapi.Client, marked int) (*Store, error) {
	s := &Store{Marked: marked, reader: reader, writer: writer, shared: parts{},
		secrets: map[string]*unstructured.Unstructured{}}
	if err := reader.ListData(ctx, Query(), s.take); err != nil {
		return nil, fmt.Errorf("reading the revisions: %w", kubeapi.Explain(err))
	}
	s.check()
	return s, nil
}

func (s *Store) take(secret *unstructured.Unstructured, data map[string][]byte) {
	if name, isPart := strings.CutPrefix(secret.GetName(), partPrefix); isPart {
		if digest(data[partKey]) == name {
			s.shared[name] = data[partKey]
		}
	} else if number, err := strconv.Atoi(strings.TrimPrefix(secret.GetName(), revisionPrefix)); err == nil &&
		number > 0 {
		s.Revisions = append(s.Revisions, decodeRevision(number, data))
	} else {
		return
	}
	s.remember(secret)
}

func (s *Store) remember(secret *unstructured.Unstructured) {
	delete(secret.Object, "data")
	s.secrets[secret.GetName()] = secret
}

func (s *Store) check() {
	slices.SortFunc(s.Revisions, func(a, b *Revision) int { return cmp.Compare(a.Number, b.Number) })
	for _, r := range s.Revisions {
		names := r.parts()
		if i := slices.IndexFunc(names, func(name string) bool { return s.part(r, name) == nil }); i >= 0 {
			r.Outcome, r.Err = Unreadable, damaged(r.Number, fmt.Errorf("its part %s is missing or altered", names[i]))
		}
	}
}

// FindRunning gives the latest revision the outcome Running if its run still renews the lock. That can take seconds.
func (s *Store) FindRunning(ctx context.Context) {
	if r := s.Latest(); r != nil && r.Outcome == Interrupted && lease.HeldSince(ctx, s.reader, metav1.NamespaceSystem,
		lease.RunLock, r.Time) {
		r.Outcome = Running
	}
}

// Last returns the newest revision that is wanted, or nil.
func (s *Store) Last(wanted func(*Revision) bool) *Revision {
	for _, r := range slices.Backward(s.Revisions) {
		if wanted(r) {
			return r
		}
	}
	return nil
}

// Latest returns the newest revision, or nil.
func (s *Store) Latest() *Revision { return s.Last(func(*Revision) bool { return true }) }

// GapCause says what a gap means.
const GapCause = "a run stored no revision (it used an older clusterctl, changed only DNS, or lacked the permission)"

// Gap reports whether a run that left no revision has come after the latest.
func (s *Store) Gap() bool {
	latest := s.Latest()
	return latest != nil && (s.Marked == 0 || s.Marked > latest.Number)
}

// Gaps returns the revisions that such a run came after, the newest first.
func (s *Store) Gaps() (numbers []int) {
	if s.Gap() {
		numbers = append(numbers, s.Latest().Number)
	}
	for i := len(s.Revisions) - 1; i > 0; i-- {
		if s.Revisions[i].Gap {
			numbers = append(numbers, s.Revisions[i-1].Number)
		}
	}
	return numbers
}

// Current returns the revision of the last run, however that ended, or nil if that run left none that describes the
// whole cluster. It holds for all addons but the [Store.Unhealthy] ones.
func (s *Store) Current() *Revision {
	if latest := s.Latest(); latest != nil && latest.Err == nil && !latest.Partial && !s.Gap() {
		return latest
	}
	return nil
}

// ErrChoose ends an error that naming a revision gets past.
var ErrChoose = errors.New("so choose a revision")

// ErrNone says that a cluster has no revisions.
var ErrNone = errors.New("the cluster has no revisions yet: the next update or apply stores the first one")

// Find returns a revision that can be read.
func (s *Store) Find(number int) (*Revision, error) {
	switch r := s.Last(func(r *Revision) bool { return r.Number == number }); {
	case len(s.Revisions) == 0:
		return nil, ErrNone
	case r == nil:
		return nil, fmt.Errorf("there is no revision %d: the oldest stored revision is %d, and the latest is %d",
			number,
			s.Revisions[0].Number, s.Latest().Number)
	default:
		return r, r.Err
	}
}
