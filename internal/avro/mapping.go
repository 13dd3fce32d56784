package avro

import (
	"fmt"
	"reflect"
	"strings"
	"time"
)

// Opaque is a type that stores itself as Avro bytes. Its pointer has
// UnmarshalBinary.
type Opaque interface{ Bytes() []byte }

// A mapping ties a Go type to its Avro schema and to goavro's native values.
type mapping struct {
	schema any
	encode func(reflect.Value) any
	decode func(any, reflect.Value) error
}

// primitive maps a type whose native form is N.
func primitive[N any](schema any, get func(reflect.Value) N, set func(reflect.Value, N) error) mapping {
	return mapping{
		schema: schema,
		encode: func(v reflect.Value) any { return get(v) },
		decode: func(native any, v reflect.Value) error {
			n, ok := native.(N)
			if !ok {
				return fmt.Errorf("found %T where %s belongs", native, v.Type())
			}
			return set(v, n)
		},
	}
}

func always[N any](set func(reflect.Value, N)) func(reflect.Value, N) error {
	return func(v reflect.Value, n N) error { set(v, n); return nil }
}

func mapType(t reflect.Type, defined map[reflect.Type]bool) mapping {
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[time.Time]():
		return primitive(map[string]any{"type": "long", "logicalType": "timestamp-micros"},
			func(v reflect.Value) time.Time { return v.Interface().(time.Time) },
			always(func(v reflect.Value, t time.Time) { v.Set(reflect.ValueOf(t)) }))
	case t.Implements(reflect.TypeFor[Opaque]()):
		return primitive("bytes",
			func(v reflect.Value) []byte { return v.Interface().(Opaque).Bytes() },
			func(v reflect.Value, b []byte) error {
				return v.Addr().Interface().(interface{ UnmarshalBinary([]byte) error }).UnmarshalBinary(b)
			})
	case kind == reflect.Bool:
		return primitive("boolean", reflect.Value.Bool, always(reflect.Value.SetBool))
	case kind == reflect.String:
		return primitive("string", reflect.Value.String, always(reflect.Value.SetString))
	case kind >= reflect.Int && kind <= reflect.Int64:
		return primitive("long", reflect.Value.Int, always(reflect.Value.SetInt))
	case kind == reflect.Uint32:
		return primitive("long",
			func(v reflect.Value) int64 { return int64(v.Uint()) },
			always(func(v reflect.Value, n int64) { v.SetUint(uint64(n)) }))
	case t == reflect.TypeFor[[]byte]():
		// Copied, so that a few bytes do not keep their whole file alive.
		return primitive("bytes", reflect.Value.Bytes,
			always(func(v reflect.Value, b []byte) { v.SetBytes(append([]byte(nil), b...)) }))
	case kind == reflect.Slice:
		return mapSlice(mapType(t.Elem(), defined))
	case kind == reflect.Struct:
		return mapStruct(t, defined)
	}
	panic(fmt.Sprintf("avro: cannot store %s", t))
}

func mapSlice(item mapping) mapping {
	return primitive(map[string]any{"type": "array", "items": item.schema},
		func(v reflect.Value) []any {
			items := make([]any, v.Len())
			for i := range items {
				items[i] = item.encode(v.Index(i))
			}
			return items
		},
		func(v reflect.Value, items []any) error {
			if len(items) > 0 {
				v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
			}
			for i, native := range items {
				if err := item.decode(native, v.Index(i)); err != nil {
					return err
				}
			}
			return nil
		})
}

func mapStruct(t reflect.Type, defined map[reflect.Type]bool) mapping {
	type field struct {
		mapping
		name  string
		index int
	}
	// Avro defines a record once and names it from then on.
	var schema any = recordName(t)
	repeated := defined[t]
	defined[t] = true
	var fields []field
	var fieldSchemas []any
	for i := range t.NumField() {
		if name := t.Field(i).Tag.Get("avro"); name != "" {
			f := field{mapType(t.Field(i).Type, defined), name, i}
			fields = append(fields, f)
			fieldSchemas = append(fieldSchemas, map[string]any{"name": name, "type": f.schema})
		}
	}
	if !repeated {
		schema = map[string]any{"type": "record", "name": schema, "fields": fieldSchemas}
	}
	return primitive(schema,
		func(v reflect.Value) map[string]any {
			record := make(map[string]any, len(fields))
			for _, f := range fields {
				record[f.name] = f.encode(v.Field(f.index))
			}
			return record
		},
		func(v reflect.Value, record map[string]any) error {
			for _, f := range fields {
				if native, ok := record[f.name]; ok {
					if err := f.decode(native, v.Field(f.index)); err != nil {
						return fmt.Errorf("%s: %w", f.name, err)
					}
				}
			}
			return nil
		})
}

// recordName is the type's name; Section[pkg.File] becomes FileSection.
func recordName(t reflect.Type) string {
	name, argument, _ := strings.Cut(strings.TrimSuffix(t.Name(), "]"), "[")
	return argument[strings.LastIndex(argument, ".")+1:] + name
}
