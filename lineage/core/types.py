"""Whether a column's new type still holds all that its old one did, judged in the platform's own dialect."""

import re
from functools import lru_cache
from math import inf

import msgspec
from sqlglot import Dialect, exp
from sqlglot.errors import SqlglotError

DIALECTS = {"mssql": "tsql", "mariadb": "mysql", "glue": "hive", "delta-lake": "spark"}
# Decimal digits before the point that each integer type can always hold.
INTEGERS = {"TINYINT": 3, "SMALLINT": 5, "MEDIUMINT": 7, "INT": 10, "BIGINT": 19, "INT128": 39, "INT256": 77}
INTEGERS |= {"SMALLSERIAL": 5, "SERIAL": 10, "BIGSERIAL": 19}
TEXTS: dict[str, float] = {"TINYTEXT": 255, "TINYBLOB": 255}
# There, every integer type is another name for the widest.
ONE_INTEGER = {"snowflake": 38, "oracle": 38, "bigquery": 19, "sqlite": 19}
ONE_FLOAT = ("snowflake", "bigquery", "sqlite")
# Types that differ from the family's own in range or precision alone.
FAMILIES = {"JSONB": "json", "DATE32": "date", "SMALLDATETIME": "timestamp", "TIMETZ": "time"}
# As SQLAlchemy and pandas write them.
SPELLINGS = {"double_precision": "double", "float64": "double", "float32": "real"}


class Capacity(msgspec.Struct, frozen=True):
    family: str
    size: float = inf
    fraction: float = 0
    # Of an array or a map.
    elements: tuple[str, ...] = ()
    unsigned: bool = False


def dialect_of(platform: str) -> str | None:
    name = DIALECTS.get(platform, platform)
    return name if Dialect.get(name) else None


@lru_cache(maxsize=4096)
def narrows(before: str, after: str, platform: str) -> bool:
    """A change to another family counts, since readers break on it. A type that we cannot read does not."""
    if before == after:
        return False
    old = _capacity(before, platform)
    new = _capacity(after, platform)
    if old is None or new is None:
        return False
    if old.family == new.family:
        # Without a sign it holds no negative number, and twice as many positive ones.
        if old.unsigned != new.unsigned and (new.unsigned or new.size == old.size):
            return True
        elements = zip(old.elements, new.elements, strict=False)
        return new.size < old.size or new.fraction < old.fraction or any(narrows(*two, platform) for two in elements)
    if (old.family, new.family) == ("exact", "float"):
        # Four bytes hold about seven digits.
        return new.size == 4 and old.size + old.fraction > 7
    return (old.family, new.family) not in (("date", "timestamp"), ("enum", "text"))


def is_readable(native: str, platform: str) -> bool:
    return _capacity(native, platform) is not None


def _capacity(native: str, platform: str) -> Capacity | None:
    # SQLAlchemy-based sources write VARCHAR(length=10). ClickHouse's LowCardinality says only how it is stored.
    plain = re.sub(r"^LowCardinality\((.*)\)$", r"\1", re.sub("length=|precision=|scale=", "", native))
    spelt = SPELLINGS.get(plain.casefold()) if platform != "clickhouse" else None
    try:
        parsed = exp.DataType.build(spelt or plain, dialect_of(platform))
    except (SqlglotError, ValueError):
        return None
    name = parsed.this.name.removeprefix("U") if parsed.this in exp.DataType.INTEGER_TYPES else parsed.this.name
    sizes = [int(part.name) for part in parsed.expressions if part.name.isdecimal()]
    if name in INTEGERS:
        unsigned = name != parsed.this.name
        return Capacity("exact", ONE_INTEGER.get(platform, INTEGERS[name]), unsigned=unsigned)
    if name in ("FLOAT", "DOUBLE"):
        return Capacity("float", 8 if name == "DOUBLE" or platform in ONE_FLOAT else 4)
    if parsed.this in exp.DataType.REAL_TYPES:
        if not sizes and platform == "bigquery":
            return Capacity("exact", 38, 38) if name == "BIGDECIMAL" else Capacity("exact", 29, 9)
        if not sizes:
            return Capacity("exact", 38) if platform == "snowflake" else Capacity("exact", inf, inf)
        scale = sizes[1] if len(sizes) > 1 else 0
        return Capacity("exact", sizes[0] - scale, scale)
    if parsed.this in exp.DataType.TEXT_TYPES or name.endswith(("TEXT", "CHAR")):
        # Snowflake's longest, which is what it reports for a VARCHAR without a length.
        return Capacity("text", sizes[0] if sizes and sizes[0] < 16_777_216 else TEXTS.get(name, inf))
    if name.startswith(("TIMESTAMP", "DATETIME")):
        return Capacity("timestamp")
    if name in ("ARRAY", "MAP"):
        return Capacity(name.lower(), elements=tuple(part.sql(dialect_of(platform)) for part in parsed.expressions))
    if name.endswith(("BINARY", "BLOB")):
        return Capacity("binary", sizes[0] if sizes else TEXTS.get(name, inf))
    return None if name in ("UNKNOWN", "NULL", "USERDEFINED") else Capacity(FAMILIES.get(name, name.lower()))
