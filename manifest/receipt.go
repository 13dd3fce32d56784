package manifest

import (
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"example.com/grebe/internal/errs"
)

// ClientPrefix starts the receipts that clients chose.
const ClientPrefix = "id:"

// ClientID returns the receipt for an ID that a client chose.
func ClientID(id string) string { return ClientPrefix + id }

// An ID that a client chose has no age, and must be remembered for good, unless it
// is this prefix and a UUID of version 7. Such a dated ID is for retries: it is
// looked for only among recent entries, and cleanup forgets it.
const datedPrefix = ClientPrefix + "retry-"

// A dated ID outlives the cutoff by this much, as its client's clock may be behind.
const clientSkew = 24 * time.Hour

// dateOf returns the Unix milliseconds of a dated receipt, and zero for any other.
func dateOf(receipt string) int64 {
	text, ok := strings.CutPrefix(receipt, datedPrefix)
	if !ok {
		return 0
	}
	id, err := uuid.Parse(text)
	if err != nil || id.Version() != 7 {
		return 0
	}
	return time.Unix(id.Time().UnixTime()).UnixMilli()
}

// forgets reports whether the log need not keep a client's receipt.
func (r Retention) forgets(receipt string) bool {
	date := dateOf(receipt)
	return date != 0 && date < r.Cutoff.Add(-clientSkew).UnixMilli()
}

// Receipt returns the entry after version since that used up an ID, or nil.
func (s *State) Receipt(src Source, id string, since Version) (*Entry, error) {
	for i, e := range s.Log.Tail {
		if slices.Contains(e.Receipts, id) {
			return &s.Log.Tail[i], nil
		}
	}
	var parts []Blob
	date := dateOf(id)
	for _, p := range slices.Backward(s.Log.Parts) {
		if p.Version > since && p.Dated >= date {
			parts = append(parts, p.Blob)
		}
	}
	load := func(i int) (map[string]*Entry, error) { return Load(src, parts[i], "receipts", indexReceipts) }
	src.Prefetch(len(parts), func(i int) error { return errorOf(load(i)) })
	for i := range parts {
		if receipts, err := load(i); err != nil || receipts[id] != nil {
			return receipts[id], err
		}
	}
	if s.forgets(id) {
		return nil, errs.UnknownOutcome("id %q is dated %s, and the history is too old to tell whether it was committed",
			strings.TrimPrefix(id, ClientPrefix), time.UnixMilli(date).UTC().Format(time.RFC3339))
	}
	return nil, nil
}

// Committed returns the entry that used up an upload, or another attempt of the
// same request, or nil. Of attempts whose ID may have been forgotten, it finds none.
func (s *State) Committed(src Source, u *Upload) (*Entry, error) {
	if u.ClientID != "" && !s.forgets(ClientID(u.ClientID)) {
		return s.Receipt(src, ClientID(u.ClientID), 0)
	}
	return s.Receipt(src, u.ID, u.Base)
}

func indexReceipts(data []byte) (map[string]*Entry, int, error) {
	file, err := codecFor[partFile[Entry]]().Decode(data)
	if err != nil {
		return nil, 0, err
	}
	receipts := make(map[string]*Entry, len(file.Items))
	for i, e := range file.Items {
		for _, id := range e.Receipts {
			receipts[id] = &file.Items[i]
		}
	}
	return receipts, len(data) + 300*len(receipts), nil
}
