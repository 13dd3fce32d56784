"""Random filters must select the rows that DuckDB selects."""

import math
import os
import random
import re
from datetime import date, datetime, timedelta
from decimal import Decimal

import duckdb
import pyarrow as pa
import pytest

SEEDS = range(int(os.environ.get("FILTER_SEEDS", "3")))
ROWS = 150
FILTERS = 700

FLOATS = [0.0, -0.0, 0.1, 0.5, 0.9, 1.0, -1.5, 2.5, 7.0, 2.0**24, 2.0**53, 1e-7, 3e38]
FLOATS += [math.nan, math.inf, -math.inf]
TEXTS = ["", "a", "A", "ab", "abc", "aXbc", "b", "a%", "a_c", "it's", "é", "École", "straße", "İ", "日本語"]
TEXTS += ["🦆a", "a\\b", "a\nb", "z" * 70, "z" * 70 + "a"]
BLOBS = [b"ab", b"\x00\x01", b"\xff\xff", b"a'"]
MOMENTS = [
    datetime(1969, 12, 31, 23, 59, 59),
    datetime(1970, 1, 1),
    datetime(2023, 12, 31, 23, 30),
    datetime(2024, 1, 1),
    datetime(2024, 1, 31, 12),
    datetime(2024, 2, 29),
]
TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
NUMBERS = [
    *("0", "1", "2", "-1", "3", "7", "100", "127", "128", "-128", "255", "1000", "32768", "16777217"),
    *("2147483647", "-2147483648", "4294967295", "9007199254740993", "9223372036854775807"),
    *("-9223372036854775808", "18446744073709551615", "0.1", "0.5", "0.9", "-1.5", "2.50", "1.25", "7.0"),
    *("0.10000000149", "126.999999999999", "1e0", "1e-1", "-0e0", "2.5e0", "1e300", "9007199254740992e0"),
    *("'nan'::DOUBLE", "'inf'::FLOAT", "'-inf'::DOUBLE"),
]
INTERVALS = [
    *("INTERVAL 1 DAY", "INTERVAL '1' MONTH", "INTERVAL 30 MINUTES", "INTERVAL '-1 year'"),
    *("INTERVAL '1.5 seconds'", "INTERVAL '1 month 2 days 03:04:05'", "INTERVAL '24 hours'"),
]
COMPARISONS = ["=", "==", "!=", "<>", "<", "<=", ">", ">="]


def ticks(unit, seconds):
    """Each time, and the ticks around it at which rounding changes."""
    per_second = TICKS[unit]
    return [s * per_second + d for s in seconds for d in (0, 0, 1, per_second // 2, per_second - 1)]


def column_kinds():
    """Maps a kind of value to its columns, each a name, a type and values to draw from."""
    numbers = [("f32", pa.float32(), FLOATS), ("f64", pa.float64(), [*FLOATS, 1e300])]
    numbers.append(("f16", pa.float16(), [0.0, 0.1, 0.5, -1.5, 1e-7, math.inf, math.nan]))
    for bits in (8, 16, 32, 64):
        top = 2 ** (bits - 1)
        numbers.append((f"i{bits}", pa.type_for_alias(f"int{bits}"), [-top, -1, 0, 1, 2, 7, 100, top - 1]))
        numbers.append((f"u{bits}", pa.type_for_alias(f"uint{bits}"), [0, 1, 2, 7, 100, top, 2 * top - 1]))
    numbers.append(("small", pa.int32(), range(-3, 9)))
    prices = [Decimal(s) for s in ("0", "0.10", "0.5", "1.25", "-1.5", "2.5", "7", "9999999.99")]
    numbers += [("d9", pa.decimal128(9, 2), prices), ("d18", pa.decimal64(18, 4), prices)]
    numbers.append(("d30", pa.decimal128(30, 10), [*prices, Decimal("12345678901234567890.0123456789")]))

    seconds = [(m - datetime(1970, 1, 1)) // timedelta(seconds=1) for m in MOMENTS]
    days = [m.date() for m in MOMENTS]
    instants = [("day32", pa.date32(), [*days, date(1700, 1, 1)]), ("day64", pa.date64(), days)]
    times, intervals = [], []
    for unit in TICKS:
        instants.append((f"ts_{unit}", pa.timestamp(unit), ticks(unit, seconds)))
        instants.append((f"tz_{unit}", pa.timestamp(unit, "Asia/Tokyo"), ticks(unit, seconds)))
        clock = pa.time32 if unit in ("s", "ms") else pa.time64
        times.append((f"time_{unit}", clock(unit), ticks(unit, [0, 43200, 84600])))
        intervals.append((f"span_{unit}", pa.duration(unit), ticks(unit, [-1, 0, 1, 1800, 86400])))

    small_lists = [[], [1], [1, 2, 7], [None], [2, None, 100], [7, 7, 0, -1]]
    return {
        "number": numbers,
        "text": [("s", pa.string(), TEXTS), ("Größe", pa.large_string(), TEXTS), ("a.b", pa.string(), TEXTS)],
        "blob": [("bytes", pa.binary(), [*BLOBS, b"", b"\xff" * 70]), ("pair", pa.binary(2), BLOBS)],
        "boolean": [("flag", pa.bool_(), [True, False])],
        "instant": instants,
        "time": times,
        "interval": intervals,
        "number list": [
            ("ints", pa.list_(pa.int32()), small_lists),
            ("longs", pa.large_list(pa.int64()), small_lists),
            ("vec", pa.list_(pa.float32(), 2), [[0.1, 1.0], [math.nan, -0.0], [None, 2.5]]),
        ],
        "text list": [("tags", pa.list_(pa.string()), [[], ["a"], ["é", None, "abc"], ["b", "a", ""]])],
    }


KINDS = column_kinds()
STRUCT = pa.struct([("b", pa.int16()), ("c", pa.struct([("d", pa.string()), ("e", pa.list_(pa.int8()))]))])
STRUCTS = [{"b": b, "c": c} for b in (None, 1, 7) for c in (None, {"d": "ab", "e": [1, 2]}, {"d": None})]
FIELDS = {
    "number": ["a.b", '"a"."b"', '("a")."b"', "A['B']", "items[1].b"],
    "text": ["a.c.d", "items[-1].c['d']"],
    "number list": ["a.c.e"],
}


def random_table(rng):
    columns = [column for kind in KINDS.values() for column in kind]
    columns += [("a", STRUCT, STRUCTS), ("items", pa.list_(STRUCT), [[], STRUCTS[3:5], [None, STRUCTS[7]]])]
    table = {"id": pa.array(range(ROWS))}
    for name, arrow_type, values in columns:
        # A column that lacks some extremes lets more arithmetic succeed, and more bounds prune.
        pool = rng.sample(values, rng.randint(len(values) // 2, len(values))) + [None] * rng.randint(0, 2)
        table[name] = pa.array(rng.choices(pool, k=ROWS), arrow_type)
    return pa.table(table)


def quote(text):
    return "'" + text.replace("'", "''") + "'"


class Writer:
    """Writes random expressions whose types agree."""

    def __init__(self, rng):
        self.rng = rng

    def pick(self, *choices):
        return self.rng.choice(choices)

    def expand(self, template, depth):
        """Replaces each <kind> with a value of that kind, and each {a|b} with one of its choices."""
        template = re.sub(r"\{(.*?)\}", lambda m: self.pick(*m[1].split("|")), template)
        template = template.replace("<op>", self.pick(*COMPARISONS))
        return re.sub(r"<([a-z][a-z ]*)>", lambda m: self.value(m[1], depth), template)

    def value(self, kind, depth):
        if kind.startswith("constant "):
            return self.constant(kind.removeprefix("constant "))
        roll = self.rng.random()
        if depth > 0 and kind in TEMPLATES and roll < (0.9 if kind == "boolean" else 0.3):
            return "(" + self.expand(self.pick(*TEMPLATES[kind]), depth - 1) + ")"
        if roll > 0.8:
            return self.constant(kind)
        return self.pick(*(f'"{name}"' for name, _, _ in KINDS[kind]), *FIELDS.get(kind, []))

    def constant(self, kind):
        moment = self.pick(*MOMENTS)
        fraction = self.pick("", "", ".5", ".000001", ".9999999", ".000000001")
        match kind:
            case "number":
                return self.pick(*NUMBERS)
            case "text":
                return quote(self.pick(*TEXTS))
            case "pattern":
                return quote(
                    "".join(self.rng.choices("%%%__aAbcéÉz!", k=self.rng.randint(0, 4))) + self.pick("%", "c")
                )
            case "blob":
                return self.pick("'ab'::BLOB", r"'\x00\x01'::BLOB", r"BLOB '\xFF'", "''::BLOB")
            case "boolean":
                return self.pick("TRUE", "FALSE", "NULL::BOOLEAN")
            case "instant":
                return self.expand("{DATE|TIMESTAMP|TIMESTAMPTZ|TIMESTAMP_NS} <constant moment>", 0)
            case "moment":
                return self.pick(
                    f"'{moment.date()}'", f"'{moment}{fraction}'", f"'{moment.isoformat()}+05:30'"
                )
            case "time":
                return f"TIME '{moment.time()}{fraction}'"
            case "interval":
                return self.pick(*INTERVALS)
        items = [self.constant(kind.removesuffix(" list")) for _ in range(self.rng.randint(1, 3))]
        return "[" + ", ".join(items + ["NULL"] * self.pick(0, 0, 1)) + "]"


def predicates(kind):
    value, constant = f"<{kind}>", f"<constant {kind}>"
    return [
        f"{value} <op> {constant}",
        f"{constant} <op> {value}",
        f"{value} <op> {value}",
        f"{value} IS {{|NOT}} DISTINCT FROM {{{value}|{constant}|NULL}}",
        f"{value} {{|NOT}} BETWEEN {{{value}|{constant}}} AND {constant}",
        f"{value} {{|NOT}} IN ({constant}, {constant}, {{{constant}|{value}|NULL}})",
        f"{value} IS {{|NOT}} NULL",
    ]


def list_predicates(kind):
    value, values = f"{{<{kind}>|<constant {kind}>}}", f"<{kind} list>"
    column = {"number": "{ints|longs|vec|a.c.e}", "text": "tags"}[kind]
    return [
        f"{{list_contains|array_contains|list_has}}({values}, {value})",
        f"{value} {{|NOT}} IN {values}",
        f"{value} <op> {{ANY|ALL}}({values})",
        f"{{list_has_any|list_has_all}}({{{column}, {values}|{values}, {column}}})",
    ]


TEMPLATES = {
    "boolean": [
        *predicates("number") * 4,
        *(p for kind in ("text", "blob", "boolean", "instant", "instant", "time") for p in predicates(kind)),
        *predicates("interval"),
        *list_predicates("number"),
        *list_predicates("text"),
        *["<boolean> {AND|OR} <boolean>", "{|NOT} <boolean> {AND|OR} <boolean> {AND|OR} <boolean>"] * 8,
        *["NOT <boolean>", "<boolean> IS {|NOT} {TRUE|FALSE}"] * 4,
        *["<text> {|NOT} {LIKE|ILIKE} {<constant pattern>|<constant pattern> ESCAPE '!'|<text>}"] * 6,
        *["{day32|ts_s|ts_ms|ts_us|ts_ns|tz_s|tz_ns} <op> <constant moment>"] * 3,
        "{i8|u64|f32|f64|d9} <op> {'1'|'0.1'|'2.5'|' 7 '}",
        "{starts_with|ends_with|contains}(<text>, <text>)",
        "{vec|a|a.c|items|items[2]} IS {|NOT} NULL",
        "coalesce(<boolean>, <boolean>)",
        "isnan(<number>)",
        "flag <op> small IS NULL",
        "flag IS DISTINCT FROM small <op> 1",
        "small {|NOT} IN {()|[]|[NULL]|[i8, u8, 2]}",
        "{small|f32} <op> {ANY|ALL}({[]|[i8, NULL]})",
        "ints {&&|@>|<@} {longs|[small, 1]|[]}",
        "flag = small {BETWEEN 0 AND 2|IN (1, 2)}",
    ],
    "number": [
        *["<number> {+|-|*|/|//|%} <number>", "<number> {+|-|*|/|//|%} <constant number>"] * 3,
        "small {+|-|*|%} small {+|-|*|//} - 2",
        "{-|abs}(<number>)",
        "coalesce(<number>, <number>)",
        "CAST(<number> AS {TINYINT|INTEGER|BIGINT|UBIGINT|HUGEINT|FLOAT|DOUBLE})",
        "{small|i64|d9|d30|flag}::DECIMAL({9, 1|25, 0|38, 12})",
        "{len|length}({<text>|<number list>})",
        "{ints|longs|vec}[{1|2|-1|0|small}]",
        "day32 - day64",
    ],
    "text": [
        "{lower|upper}(<text>)",
        "<text> || {<text>|small|flag|day32}",
        "coalesce(<text>, <text>)",
        "tags[{1|-1|small}]",
    ],
    "instant": [
        "<instant> {+|-} <interval>",
        "day32 {+|-} {small|1}",
        "<instant>::{DATE|TIMESTAMP|TIMESTAMPTZ|TIMESTAMP_S|TIMESTAMP_MS}",
    ],
    "time": ["{ts_s|ts_us|ts_ns}::TIME"],
    "interval": ["{ts_s|ts_us|ts_ns|tz_us} - <instant>", "<interval> {+|-} <interval>", "- <interval>"],
}


def load_duckdb(table):
    connection = duckdb.connect(config={"threads": 1})
    connection.execute("SET TimeZone = 'UTC'")
    # The optimizer removes some failing operations, and reorders others past their guards.
    connection.execute("SET enable_optimizer = false")
    widened = table.set_column(table.schema.get_field_index("f16"), "f16", table["f16"].cast(pa.float32()))
    connection.from_arrow(widened).create("t")
    return connection


def answer(error_type, query, text):
    try:
        return sorted(query(text))
    except error_type as error:
        return error


def excused(text, error):
    """Whether docs/filters.md allows only one side to fail in this way."""
    if re.search(
        "overflow|out of range|by zero|not cast|be cast|higher precision", str(error), re.IGNORECASE
    ):
        # These let one side skip the part that fails.
        return bool(re.search(r"\b(AND|OR|NULL|ANY|ALL|IN|list_\w+|array_\w+)\b", text))
    if isinstance(error, duckdb.Error):
        return bool(re.search("(Binder|Unimplemented).*(_NS|TIMESTAMP_[SM])", str(error)))
    return "over 38 digits" in str(error)


@pytest.mark.parametrize("seed", SEEDS)
def test_filters_select_what_duckdb_selects(client, seed):
    rng = random.Random(seed)
    table, name = random_table(rng), f"filters_{seed}"
    client.append(name, table)
    connection, writer = load_duckdb(table), Writer(rng)

    def ask_duckdb(text):
        return [row for (row,) in connection.execute(f"SELECT id FROM t WHERE {text}").fetchall()]

    def ask_grebe(text):
        return client.read(table=name, columns=["id"], filter=text)["id"].to_pylist()

    compared, differences = 0, []
    for _ in range(FILTERS):
        text = writer.expand(writer.pick(*TEMPLATES["boolean"]), rng.randint(0, 2))
        want, got = answer(duckdb.Error, ask_duckdb, text), answer(pa.ArrowInvalid, ask_grebe, text)
        errors = [a for a in (want, got) if isinstance(a, Exception)]
        compared += not errors
        if not errors and got != want:
            differences.append(f"{text}: rows {sorted(set(got) ^ set(want))[:5]} differ")
        elif len(errors) == 1 and not excused(text, errors[0]):
            differences.append(f"{text}: only one side fails, with {errors[0]!r}")
    assert differences == []
    assert compared > FILTERS * 0.85
