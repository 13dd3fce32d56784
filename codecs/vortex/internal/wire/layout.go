package wire

// Positions in layoutIDs, which every footer lists.
const (
	flatLayout uint16 = iota
	chunkedLayout
	structLayout
)

var layoutIDs = []string{
	flatLayout:    "vortex.flat",
	chunkedLayout: "vortex.chunked",
	structLayout:  "vortex.struct",
}

// A Layout is a node in the tree that assigns rows and columns to segments.
// The leaves come from [Writer.EndSegment].
type Layout struct {
	kind     uint16
	rows     int
	metadata []byte
	children []Layout
	segments []uint32
}

// ChunkedLayout joins layouts of consecutive rows.
func ChunkedLayout(chunks []Layout) Layout {
	l := Layout{kind: chunkedLayout, children: chunks}
	for _, c := range chunks {
		l.rows += c.rows
	}
	return l
}

// StructLayout joins the columns of a struct that is not nullable.
func StructLayout(columns []Layout) Layout {
	l := Layout{kind: structLayout, children: columns}
	if len(columns) > 0 {
		l.rows = columns[0].rows
	}
	return l
}

func (l Layout) add(b builder) ref {
	return b.table(l.kind, uint64(l.rows), b.bytes(l.metadata),
		vector(b, l.children, Layout.add), inline(b, l.segments, 4, b.PrependUint32))
}
