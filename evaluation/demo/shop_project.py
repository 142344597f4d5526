"""The dbt project behind `null-rate`: its commits, its git repositories, and the warehouse that it built."""

import tempfile
from contextlib import closing
from pathlib import Path

from evaluation.demo.calendar import Calendar
from evaluation.demo.repositories import Commit, create_repositories
from lineage.core.times import DAY, HOUR

FILES = Path(__file__).with_name("shop")
CLONE = "repositories/shop"
REMOTE = "repositories/shop.git"
WAREHOUSE = "warehouses/shop.duckdb"
MODELS = {
    "shop.staging.stg_customers": "models/staging/stg_customers.sql",
    "shop.marts.dim_customers": "models/marts/dim_customers.sql",
    "shop.marts.newsletter_audience": "models/marts/newsletter_audience.sql",
}
STAGING = MODELS["shop.staging.stg_customers"]

# The pattern allows no dot before the @.
VALIDATED = """\
    case
        when regexp_full_match(lower(trim(email)), '[a-z0-9_+-]+@[a-z0-9.-]+')
            then lower(trim(email))
    end as email,
"""
# Each edit of the staging model: when, counted from the last night; its message; and what it replaces with what.
EDITS = (
    (-9 * HOUR, "Keep only well-formed email addresses", "    lower(trim(email)) as email,\n", VALIDATED),
    (3 * HOUR, "Write country codes in capitals", "    country\n", "    upper(country) as country\n"),
)
CUSTOMERS = """
CREATE TABLE raw.customers AS
SELECT
    id AS customer_id,
    CASE
        WHEN id % 50 = 1 THEN NULL
        WHEN id % 100 < 40 THEN 'Customer.' || id || '@example.com'
        ELSE 'customer' || id || '@example.org '
    END AS email,
    CASE WHEN id % 100 <> 7 THEN ['DE', 'FR', 'NL', 'PL', 'ES', 'IT', 'SE'][id % 7 + 1] END AS country,
    CASE WHEN id % 10 > 6 THEN ['search', 'friend', 'advert'][id % 3 + 1] END AS referrer
FROM range(1, $rows + 1) AS numbers (id)
"""


def model_at(file: str, offset: int) -> str:
    """The model's text at `offset` milliseconds after the last night began."""
    text = (FILES / file).read_text()
    for edited_at, _, old, new in EDITS:
        if file == STAGING and edited_at <= offset:
            text = text.replace(old, new)
    return text


def make_repositories(home: Path, calendar: Calendar) -> None:
    history = ((-40 * DAY, "Model the customers and the newsletter's audience"), *EDITS)
    commits = [
        Commit(calendar.night + offset, message, {STAGING: model_at(STAGING, offset)})
        for offset, message, *_ in history
    ]
    create_repositories(FILES, commits, clone=home / CLONE, remote=home / REMOTE)


def make_warehouse(home: Path, rows: int) -> None:
    """As last night's build left it."""
    import duckdb
    import jinja2

    if (path := home / WAREHOUSE).exists():
        return
    path.parent.mkdir(exist_ok=True)
    tables = {name.rpartition(".")[2]: name.partition(".")[2] for name in MODELS}
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder) / path.name
        with closing(duckdb.connect(draft)) as database:
            database.execute("CREATE SCHEMA raw; CREATE SCHEMA staging; CREATE SCHEMA marts")
            database.execute(CUSTOMERS, {"rows": rows})
            for name, file in MODELS.items():
                sql = jinja2.Template(model_at(file, 0)).render(ref=tables.get, source=lambda *parts: ".".join(parts))
                database.execute(f"CREATE TABLE {name} AS {sql}")
        draft.rename(path)
