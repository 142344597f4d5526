"""What a column's type can hold, read in the platform's own dialect."""

import re
from math import inf

import msgspec
from sqlglot import Dialect, exp
from sqlglot.errors import SqlglotError

DIALECTS = {"mssql": "tsql", "mariadb": "mysql", "glue": "hive", "delta-lake": "spark"}
# Decimal digits before the point that each integer type can always hold.
INTEGER_DIGITS = {"TINYINT": 3, "SMALLINT": 5, "MEDIUMINT": 7, "INT": 10, "BIGINT": 19, "INT128": 39, "INT256": 77}
INTEGER_DIGITS |= {"SMALLSERIAL": 5, "SERIAL": 10, "BIGSERIAL": 19}
MAX_LENGTHS: dict[str, float] = {"TINYTEXT": 255, "TINYBLOB": 255}
# On these platforms, every integer type is another name for the widest.
SINGLE_INTEGER_DIGITS = {"snowflake": 38, "oracle": 38, "bigquery": 19, "sqlite": 19}
DOUBLE_ONLY_PLATFORMS = ("snowflake", "bigquery", "sqlite")
# Types that differ from the family's own in range or precision alone.
FAMILIES = {"JSONB": "json", "DATE32": "date", "SMALLDATETIME": "timestamp", "TIMETZ": "time"}
# As SQLAlchemy and pandas write them.
SPELLINGS = {"double_precision": "double", "float64": "double", "float32": "real"}


# What Snowflake reports for a VARCHAR without a length.
UNLIMITED_LENGTH = 16_777_216


class Capacity(msgspec.Struct, frozen=True):
    """What a type can hold."""

    family: str
    # Digits before the point, bytes of a float, or the length of a text.
    size: float = inf
    # Digits after the point.
    fraction: float = 0
    # Of an array or a map.
    elements: tuple[str, ...] = ()
    unsigned: bool = False


def dialect_of(platform: str) -> str | None:
    name = DIALECTS.get(platform, platform)
    return name if Dialect.get(name) else None


def capacity_of(native: str, platform: str) -> Capacity | None:
    parsed = _parse_type(native, platform)
    if parsed is None:
        return None
    sizes = [int(part.name) for part in parsed.expressions if part.name.isdecimal()]
    return (
        _number_capacity(parsed, sizes, platform)
        or _string_capacity(parsed, sizes)
        or _other_capacity(parsed, platform)
    )


def _parse_type(native: str, platform: str) -> exp.DataType | None:
    # SQLAlchemy-based sources write VARCHAR(length=10).
    plain = re.sub("length=|precision=|scale=", "", native)
    # ClickHouse's LowCardinality says only how a column is stored.
    plain = re.sub(r"^LowCardinality\((.*)\)$", r"\1", plain)
    if platform != "clickhouse":
        plain = SPELLINGS.get(plain.casefold(), plain)
    try:
        parsed = exp.DataType.build(plain, dialect_of(platform))
    except (SqlglotError, ValueError):
        return None
    return None if parsed.this.name in ("UNKNOWN", "NULL", "USERDEFINED") else parsed


def _number_capacity(parsed: exp.DataType, sizes: list[int], platform: str) -> Capacity | None:
    name = parsed.this.name
    signed_name = name.removeprefix("U") if parsed.this in exp.DataType.INTEGER_TYPES else name
    if signed_name in INTEGER_DIGITS:
        digits = SINGLE_INTEGER_DIGITS.get(platform, INTEGER_DIGITS[signed_name])
        return Capacity("exact", digits, unsigned=signed_name != name)
    if name in ("FLOAT", "DOUBLE"):
        return Capacity("float", 8 if name == "DOUBLE" or platform in DOUBLE_ONLY_PLATFORMS else 4)
    if parsed.this in exp.DataType.REAL_TYPES:
        return _decimal_capacity(name, sizes, platform)
    return None


def _decimal_capacity(name: str, sizes: list[int], platform: str) -> Capacity:
    if sizes:
        scale = sizes[1] if len(sizes) > 1 else 0
        return Capacity("exact", sizes[0] - scale, scale)
    if platform == "bigquery":
        return Capacity("exact", 38, 38) if name == "BIGDECIMAL" else Capacity("exact", 29, 9)
    return Capacity("exact", 38) if platform == "snowflake" else Capacity("exact", inf, inf)


def _string_capacity(parsed: exp.DataType, sizes: list[int]) -> Capacity | None:
    name = parsed.this.name
    default_length = MAX_LENGTHS.get(name, inf)
    if parsed.this in exp.DataType.TEXT_TYPES or name.endswith(("TEXT", "CHAR")):
        return Capacity("text", sizes[0] if sizes and sizes[0] < UNLIMITED_LENGTH else default_length)
    if name.endswith(("BINARY", "BLOB")):
        return Capacity("binary", sizes[0] if sizes else default_length)
    return None


def _other_capacity(parsed: exp.DataType, platform: str) -> Capacity:
    name = parsed.this.name
    if name.startswith(("TIMESTAMP", "DATETIME")):
        return Capacity("timestamp")
    if name in ("ARRAY", "MAP"):
        return Capacity(name.lower(), elements=tuple(part.sql(dialect_of(platform)) for part in parsed.expressions))
    return Capacity(FAMILIES.get(name, name.lower()))
