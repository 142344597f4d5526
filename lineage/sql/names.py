"""What a column's name suggests."""

import re


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"\b({pattern})\b")


TIME_NAME = _words(
    r"at|on|ts|dt|ds|day|week|month|period|epoch|unix\w*|yyyymmdd|\w{3,}ed|ms|millis|secs?|when|stamp|\w*time(stamp)?|date\w*|\w*date"
)
BIRTH = _words(r"\w*birth\w*|dob|born")
UPDATE_RANK = 3
LOAD_RANK = 4
# The first that fits gives a time column's rank, and the lowest rank dates the rows best. Any other name has rank 1.
RANKS = (
    (5, _words(r"due\w*|expir\w*|expected|estimated|deadline|until|valid to|next|scheduled|planned|renew\w*|deleted")),
    (4, _words(r"load\w*|ingest\w*|sync\w*|etl|elt|extract\w*|import\w*|insert\w*|emitted|batch\w*|fivetran|airbyte")),
    (4, _words(r"sdc|dbt|dlt|dwh?|refresh\w*|processed|built|replicat\w*|crawled|fetched")),
    (3, _words(r"update\w*|\w*modif\w*|changed|edited|touched|systemmodstamp")),
    (2, _words(r"end\w*|finish\w*|complet\w*|closed?|cancel\w*|ship\w*|deliver\w*|return\w*|refund\w*|drop ?off")),
    (2, _words("first|last|resolved")),
    (0, _words(r"event\w*|occurred|happened")),
)
# BigQuery's pseudo-columns, and our names for them. It reserves their own, so a SELECT may not give those.
PSEUDO_COLUMNS = {
    "_table_suffix": "hw_table_suffix",
    "_partitiontime": "hw_partition_time",
    "_partitiondate": "hw_partition_date",
    "_file_name": "hw_file_name",
}
KEY_NAME = re.compile(r"(^|_)(id|key|sk|pk|uuid|guid|sku|code|cd|no|nbr|number|ref)$|^[a-z]_[a-z]+key$|[a-z]{3}key$")
# Words that end in "id" are mostly past tenses, such as paid and void.
JOINED_ID = re.compile(r"(?<!pa)(?<!vo)(?<!val)(?<!_b)(?<!^b)(?<!gr)(?<!br)(?<!qu)(?<!ap)id$")
CALENDAR_PART = re.compile(
    r"(^|_)(year|quarter|month|week|weekday|day|hour|dow|doy)(_?of_?\w+|_?(num|number|no|index))?$"
)
RATE = re.compile(r"(^|_)(per|this|last|same|next|prior|previous|on|of|by|in)_")
VERSION_END = re.compile(r"(valid|effective|eff|active|row|scd|record)_?(to|until|thru|through|end)|^_fivetran_end$")
RATIO_NAME = re.compile(r"(^|_)(avg|average|mean|median|rate|ratio|pct|percent|share)(_|$)")
HEADER_SUFFIX = re.compile(r"_?(hdr|headers?|master|mstr)$")
LAYER_PREFIX = re.compile(r"^(raw|src|stg|base|dim|fct|fact|int|snap)_+")


def words_of(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_\d]+", " ", name).lower()


def time_rank(name: str) -> int:
    """How well a time column dates its rows, by its name: from 0, the event's own time, to 5, a time in the future."""
    words = words_of(name)
    return next((rank for rank, pattern in RANKS if pattern.search(words)), 1)


def is_key_name(name: str) -> bool:
    return bool(KEY_NAME.search(name) or JOINED_ID.search(name))


def names_table(column: str, table: str) -> bool:
    """Whether a key is called after this table, as `id` and `order_id` are after `raw_orders`."""
    entity = re.sub(r"^[a-z]_|_?(id|key|sk|pk|uuid|guid|code|cd|no|nbr|number|ref)$", "", column).strip("_")
    if not entity:
        return True
    table = HEADER_SUFFIX.sub("", LAYER_PREFIX.sub("", table))
    plurals = (entity, f"{entity}s", f"{entity}es", f"{entity[:-1]}ies")
    # The `r` of `rid` is not what `meters` is called after.
    return any(table.endswith(plural) if len(entity) > 2 else table.rpartition("_")[2] == plural for plural in plurals)


def is_calendar_part(name: str) -> bool:
    """Such as `day_of_month` and `order_year`, but not `revenue_per_day`."""
    part = CALENDAR_PART.search(name)
    return part is not None and not RATE.search(name[: part.start() + 1])
