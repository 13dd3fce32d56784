package arrays

import (
	"bytes"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
)

// Identical reports whether value i of a and value j of b, two plain arrays of
// one type, are the same bit for bit. So NaN equals itself, and so does null.
func Identical(a arrow.ArrayData, i int, b arrow.ArrayData, j int) bool {
	dt := a.DataType()
	if aNull, bNull := isNull(a, i), isNull(b, j); aNull || bNull {
		return aNull == bNull
	}
	x, y := a.Offset()+i, b.Offset()+j
	switch dt.ID() {
	case arrow.BOOL:
		return bitutil.BitIsSet(Bytes(a, 1), x) == bitutil.BitIsSet(Bytes(b, 1), y)
	case arrow.STRING, arrow.BINARY, arrow.LIST, arrow.MAP:
		return identicalInner[int32](a, i, b, j)
	case arrow.LARGE_STRING, arrow.LARGE_BINARY, arrow.LARGE_LIST:
		return identicalInner[int64](a, i, b, j)
	case arrow.FIXED_SIZE_LIST:
		n := int(dt.(*arrow.FixedSizeListType).Len())
		return identicalRun(a.Children()[0], x*n, b.Children()[0], y*n, n)
	case arrow.STRUCT:
		for c, child := range a.Children() {
			if !Identical(child, x, b.Children()[c], y) {
				return false
			}
		}
		return true
	}
	return identicalBytes(a, i, b, j, 1)
}

func isNull(d arrow.ArrayData, i int) bool {
	if d.DataType().ID() == arrow.NULL {
		return true
	}
	validity := Bytes(d, 0)
	return len(validity) > 0 && bitutil.BitIsNotSet(validity, d.Offset()+i)
}

func identicalBytes(a arrow.ArrayData, i int, b arrow.ArrayData, j, n int) bool {
	w := Width(a.DataType())
	return n*w == 0 || bytes.Equal(Bytes(a, 1)[(a.Offset()+i)*w:][:n*w], Bytes(b, 1)[(b.Offset()+j)*w:][:n*w])
}

func identicalInner[O Offset](a arrow.ArrayData, i int, b arrow.ArrayData, j int) bool {
	x, y := Offsets[O](a)[i:], Offsets[O](b)[j:]
	switch n := int(x[1] - x[0]); {
	case n != int(y[1]-y[0]):
		return false
	case len(a.Children()) == 0:
		return n == 0 || bytes.Equal(Bytes(a, 2)[x[0]:x[1]], Bytes(b, 2)[y[0]:y[1]])
	default:
		return identicalRun(a.Children()[0], int(x[0]), b.Children()[0], int(y[0]), n)
	}
}

func identicalRun(a arrow.ArrayData, i int, b arrow.ArrayData, j, n int) bool {
	if len(a.Children()) == 0 && Width(a.DataType()) > 0 && a.NullN() == 0 && b.NullN() == 0 {
		return identicalBytes(a, i, b, j, n)
	}
	for k := range n {
		if !Identical(a, i+k, b, j+k) {
			return false
		}
	}
	return true
}
