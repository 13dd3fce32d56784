package expr

// A junction is an AND or an OR. Each term sees only the rows that the terms
// before it left open.
type junction struct {
	decider bool // the value that settles a row: TRUE for OR, FALSE for AND
	terms   []node
}

func (j *junction) eval(c *chunk, rows bitmap) vector {
	vote := newVote(c, rows, j.decider)
	for _, term := range j.terms {
		frame := c.mark()
		vote.count(c, vote.open, term.eval(c, vote.open))
		if c.release(frame); vote.open.empty() {
			break
		}
	}
	return vote.result(c, rows)
}

// A vote gathers terms under three-valued logic.
type vote struct {
	decider bool
	open    bitmap // no term has been the decider
	unknown bitmap // some term has been NULL
}

func newVote(c *chunk, rows bitmap, decider bool) vote {
	return vote{decider, c.clone(rows), c.zeros()}
}

// count takes in a term that was evaluated for the given rows.
func (v *vote) count(c *chunk, rows bitmap, term vector) {
	bits, scratch := c.truth(&term), c.bitmap()
	v.unknown.or(v.unknown, scratch.andNot(rows, term.valid))
	if v.decider {
		scratch.and(term.valid, bits)
	} else {
		scratch.andNot(term.valid, bits)
	}
	v.open.andNot(v.open, scratch)
}

func (v *vote) result(c *chunk, rows bitmap) vector {
	out := vector{valid: c.bitmap().andNot(rows, v.unknown.and(v.unknown, v.open)), bits: v.open}
	if v.decider {
		out.bits.andNot(rows, v.open)
	}
	return out
}

type negation struct{ arg node }

func (n *negation) eval(c *chunk, rows bitmap) vector {
	v := n.arg.eval(c, rows)
	return vector{valid: v.valid, bits: c.bitmap().andNot(v.valid, c.truth(&v))}
}

type nullTest struct{ arg node }

func (n *nullTest) eval(c *chunk, rows bitmap) vector {
	return vector{valid: rows, bits: c.bitmap().andNot(rows, n.arg.eval(c, rows).valid)}
}

type truthTest struct{ arg node }

func (t *truthTest) eval(c *chunk, rows bitmap) vector {
	v := t.arg.eval(c, rows)
	return vector{valid: rows, bits: c.bitmap().and(v.valid, c.truth(&v))}
}

// A guard is NULL where its subject is, and otherwise its body.
type guard struct{ subject, body node }

func (g *guard) eval(c *chunk, rows bitmap) vector {
	return g.body.eval(c, g.subject.eval(c, rows).valid)
}

// condition converts e to a boolean.
func (b *binder) condition(e expr) expr { return b.cast(e, booleanType) }

func (b *binder) and(terms ...expr) expr { return b.join(false, terms) }
func (b *binder) or(terms ...expr) expr  { return b.join(true, terms) }

func (b *binder) join(decider bool, terms []expr) expr {
	j := &junction{decider: decider}
	var kept []expr
	for _, term := range terms {
		term = b.condition(term)
		if k := term.constant(); k != nil && !k.null {
			if k.int[0] == boolean(decider) {
				return term
			}
			continue
		}
		j.terms, kept = append(j.terms, term.node), append(kept, term)
	}
	if len(kept) == 1 {
		return kept[0]
	}
	return b.build(j, booleanType, kept...)
}

func (b *binder) not(e expr) expr {
	return b.build(&negation{b.condition(e).node}, booleanType, e)
}

func (b *binder) isNull(e expr) expr { return b.build(&nullTest{e.node}, booleanType, e) }

func (b *binder) isTrue(e expr) expr {
	return b.build(&truthTest{b.condition(e).node}, booleanType, e)
}

// unlessNull is NULL where subject is, and elsewhere the condition.
func (b *binder) unlessNull(subject expr, condition func(subject expr) expr) expr {
	return b.share(subject, func(subject expr) expr {
		body := condition(subject)
		return b.build(&guard{subject.node, body.node}, booleanType, subject, body)
	})
}
