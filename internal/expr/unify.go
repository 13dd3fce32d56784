package expr

// comparable casts values to the one type in which DuckDB compares them.
func (b *binder) comparable(values ...expr) []expr {
	t := b.commonType(values)
	t.precision = min(t.precision, maxPrecision)
	return b.castAll(values, t)
}

// alike casts values that are alternatives, such as a list's items, to one type.
func (b *binder) alike(values ...expr) []expr {
	t := b.commonType(values)
	if t.precision > maxPrecision {
		// DuckDB would drop digits after the point here, though not in a comparison.
		b.fail("mixing decimals that need over %d digits is not supported; add a cast", maxPrecision)
		t.precision = maxPrecision
	}
	return b.castAll(values, t)
}

func (b *binder) castAll(values []expr, t sqlType) []expr {
	out := make([]expr, len(values))
	for i, v := range values {
		out[i] = b.cast(v, t)
	}
	return out
}

// commonType may return a decimal that is too wide to exist.
func (b *binder) commonType(values []expr) sqlType {
	common := nullOf(sqlType{})
	for _, v := range values {
		switch {
		case v.form() == noForm:
			b.fail("comparing or choosing values of type %s is not supported", v.sqlType)
			return sqlType{}
		case v.kind == nullKind || common.kind != nullKind && v.adaptsTo(common):
		case common.kind == nullKind || common.adaptsTo(v):
			common = v
		default:
			t, ok := promote(common.sqlType, v.sqlType)
			if !ok {
				b.fail("cannot compare or mix %s and %s without a cast", common.sqlType, v.sqlType)
				return sqlType{}
			}
			common = expr{sqlType: t}
		}
	}
	return common.sqlType
}

// adaptsTo reports whether e is a literal that takes on the type of other. Any
// string does, and an integer does if it fits.
func (e expr) adaptsTo(other expr) bool {
	if !e.literal || e.kind == textKind {
		return e.literal
	}
	return other.kind == integerKind && !other.literal && other.limits().has(e.constant().int[0])
}

// promote returns the type that both a and b convert to without being asked.
func promote(a, b sqlType) (_ sqlType, ok bool) {
	if a.kind > b.kind {
		a, b = b, a
	}
	switch {
	case a.isInstant() && b.isInstant():
		if b.kind == dateKind {
			return b, true
		}
		return timestamp(min(a.unit, b.unit), a.zoned || b.zoned), true
	case a.isExact() && b.kind == decimalKind:
		a = a.asDecimal()
		scale := max(a.scale, b.scale)
		return decimal(max(a.precision-a.scale, b.precision-b.scale)+scale, scale), true
	case a.kind == integerKind && b.kind == integerKind:
		if a.limits().covers(b.limits()) {
			return a, true
		}
		if b.limits().covers(a.limits()) {
			return b, true
		}
		return signed(2 * max(a.bits, b.bits)), true
	case a.kind == b.kind:
		b.unit = min(a.unit, b.unit)
		return b, true
	}
	return b, b.isNumber()
}
