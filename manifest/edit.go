package manifest

import (
	"errors"
	"slices"
	"time"

	"example.com/grebe/internal/errs"
)

// An Edit is a change to a table.
type Edit interface {
	// apply changes a draft, or says why it cannot, and describes the change.
	apply(s *State, src Source, e *Entry) error
}

// An Entry is the log's record of one edit. It holds no cell values or filters.
type Entry struct {
	Rank Rank      `avro:"rank"`
	Time time.Time `avro:"time"`
	// Receipts are the IDs that the edit used up: its own first, then those of
	// its uploads. An ID that a client chose is marked by ClientID.
	Receipts []string `avro:"receipts"`
	// Digest tells a repeat of a request from another one under the same ID.
	Digest    uint32   `avro:"digest"`
	Operation string   `avro:"operation"`
	Rows      int64    `avro:"rows"`
	Bytes     int64    `avro:"bytes"` // of the data files that it added
	Columns   []string `avro:"columns"`
	Producers []string `avro:"producers"`
	Detail    string   `avro:"detail"`
}

func (e Entry) extent() Extent { return Extent{AllRows, e.Rank.Version} }
func (Entry) refs(Visitor)     {}

// ClientPrefix starts the receipts that clients chose.
const ClientPrefix = "id:"

// ClientID returns the receipt for an ID that a client chose.
func ClientID(id string) string { return ClientPrefix + id }

// A Request is an edit and what identifies it.
type Request struct {
	Edit     Edit
	Receipts []string
	Digest   uint32
	// Staged is when the oldest file that the edit adds was begun, if it adds any.
	Staged time.Time
	// Record logs the edit even if it changes nothing, so that a repeat, which
	// might find more to do, does nothing either.
	Record bool
}

// ErrNoChange is what Apply returns for an edit that would leave all as it is.
var ErrNoChange = errors.New("the edit changes nothing")

// Apply returns the draft with the request applied, and the log's entry for it.
// It leaves s as it is.
func (s *State) Apply(src Source, r Request) (*State, Entry, error) {
	if err := s.CheckStaged(r.Staged); err != nil {
		return nil, Entry{}, err
	}
	next := *s
	entry := Entry{Rank: next.nextRank(), Time: next.Time, Receipts: r.Receipts, Digest: r.Digest}
	if err := r.Edit.apply(&next, src, &entry); errors.Is(err, ErrNoChange) && r.Record {
		next.Contents, next.Tags, entry.Operation = s.Contents, s.Tags, "none"
	} else if err != nil {
		return nil, Entry{}, err
	}
	next.Log.add(entry)
	return &next, entry, nil
}

// Receipt returns the entry after version since that used up an ID, or nil.
func (s *State) Receipt(src Source, id string, since Version) (*Entry, error) {
	for i, e := range s.Log.Tail {
		if slices.Contains(e.Receipts, id) {
			return &s.Log.Tail[i], nil
		}
	}
	for _, p := range slices.Backward(s.Log.Parts) {
		if p.Version <= since {
			continue
		}
		receipts, err := Load(src, p.Blob, "receipts", indexReceipts)
		if err != nil {
			return nil, err
		}
		if e := receipts[id]; e != nil {
			return e, nil
		}
	}
	return nil, nil
}

// Committed returns the entry that used up an upload, or another attempt of the
// same request, or nil.
func (s *State) Committed(src Source, u *Upload) (*Entry, error) {
	if u.ClientID != "" {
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

func (s *State) checkExists() error {
	if !s.Exists() {
		return errs.NotFound("the table does not exist")
	}
	return nil
}
