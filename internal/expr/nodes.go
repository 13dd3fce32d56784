package expr

import (
	"github.com/apache/arrow-go/v18/arrow"

	"example.com/grebe/internal/expr/i128"
)

// A node computes a value for some rows of a chunk.
type node interface {
	// eval treats all other rows as NULL. So an operation that can fail never
	// sees what lies beneath a null, nor a row that a guard has ruled out.
	eval(c *chunk, rows bitmap) vector
}

// A constant holds its value in the array that suits its type.
type constant struct {
	null  bool
	int   [1]i128.Int
	float [1]float64
	text  [1]string
}

func (k *constant) eval(c *chunk, rows bitmap) vector {
	if k.null {
		rows = c.zeros()
	}
	return vector{valid: rows, constant: true, ints: k.int[:], floats: k.float[:], texts: k.text[:]}
}

type column struct {
	index int // within Filter.Columns
	dt    arrow.DataType
}

func (col *column) eval(c *chunk, rows bitmap) vector {
	data := c.columns[col.index].Data()
	return view{data: data, start: data.Offset() + c.start}.vector(c, rows)
}

// A field is a child of a struct.
type field struct {
	parent node
	index  int
	dt     arrow.DataType
}

func (f *field) eval(c *chunk, rows bitmap) vector {
	parent := f.parent.eval(c, rows)
	return parent.field(c, f.index)
}

func (v *vector) field(c *chunk, index int) vector {
	child := v.view.data.Children()[index]
	return view{child, v.view.start + child.Offset(), v.view.positions}.vector(c, v.valid)
}

// storedType returns the Arrow type of a column or one of its fields, and nil
// for any other node.
func storedType(n node) arrow.DataType {
	switch n := n.(type) {
	case *column:
		return n.dt
	case *field:
		if storedType(n.parent) != nil {
			return n.dt
		}
	}
	return nil
}

// A unary applies a function to each value that is not NULL.
type unary[A, R scalar] struct {
	arg node
	f   func(A) (R, error)
}

func (u *unary[A, R]) eval(c *chunk, rows bitmap) vector {
	out := vector{valid: c.bitmap()}
	results := allocate[R](c, &out)
	defer c.release(c.mark())
	arg := u.arg.eval(c, rows)
	copy(out.valid, arg.valid)
	args := read[A](c, &arg)
	for i := range out.valid.ones() {
		var err error
		if results[i], err = u.f(args.at(i)); err != nil {
			c.fail(err, out.valid)
			break
		}
	}
	return out
}

// A binary applies a function to each pair of values of which neither is NULL.
type binary[A, R scalar] struct {
	left, right node
	f           func(A, A) (R, error)
}

func (b *binary[A, R]) eval(c *chunk, rows bitmap) vector {
	out := vector{valid: c.bitmap()}
	results := allocate[R](c, &out)
	defer c.release(c.mark())
	left, right := b.left.eval(c, rows), b.right.eval(c, rows)
	out.valid.and(left.valid, right.valid)
	lefts, rights := read[A](c, &left), read[A](c, &right)
	for i := range out.valid.ones() {
		var err error
		if results[i], err = b.f(lefts.at(i), rights.at(i)); err != nil {
			c.fail(err, out.valid)
			break
		}
	}
	return out
}

// An ordered is a conversion from an integer form that never reverses the order
// of two values, so comparisons and bounds can look through it.
type ordered struct {
	node    // does the work
	arg     node
	convert conversion
}

// A coalesce is the first of its arguments that is not NULL.
type coalesce[T scalar] struct{ args []node }

func (co *coalesce[T]) eval(c *chunk, rows bitmap) vector {
	out := vector{valid: c.bitmap()}
	results, open := allocate[T](c, &out), c.clone(rows)
	for _, arg := range co.args {
		frame := c.mark()
		v := arg.eval(c, open)
		values := read[T](c, &v)
		for i := range v.valid.ones() {
			results[i] = values.at(i)
		}
		open.andNot(open, v.valid)
		c.release(frame)
	}
	out.valid.andNot(rows, open)
	return out
}

// A let computes a value once for a condition that uses it several times.
// Repeating the node would take time exponential in the nesting.
type let struct {
	name        *variable
	value, body node
}

func (l *let) eval(c *chunk, rows bitmap) vector {
	out := vector{valid: c.bitmap(), bits: c.bitmap()}
	defer c.release(c.mark())
	v := c.evalWith(binding{l.name, l.value.eval(c, rows)}, l.body, rows)
	copy(out.valid, v.valid)
	copy(out.bits, c.truth(&v))
	return out
}

// A variable is identified by its address, and so must not be of size zero.
type variable struct{ _ byte }

type binding struct {
	name  *variable
	value vector
}

func (c *chunk) evalWith(b binding, body node, rows bitmap) vector {
	last := len(c.variables)
	c.variables = append(c.variables, b)
	result := body.eval(c, rows)
	c.variables[last], c.variables = binding{}, c.variables[:last]
	return result
}

func (name *variable) eval(c *chunk, rows bitmap) vector {
	i := len(c.variables) - 1
	for c.variables[i].name != name {
		i--
	}
	v := c.variables[i].value
	v.valid = c.bitmap().and(v.valid, rows)
	return v
}
