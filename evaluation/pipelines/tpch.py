"""TPC-H's rows, from `tpchgen-cli`. They are the same every time, so a process makes them once."""

import shutil
import subprocess
import sysconfig
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from lineage.core.errors import InvalidInput

PROGRAM = "tpchgen-cli"
# About 62 orders and 250 lines a day.
SCALE = "0.1"


def tpch_folder() -> Path:
    return Path(_generated().name)


@cache
def _generated() -> TemporaryDirectory[str]:
    """The folder is deleted when the process ends."""
    program = shutil.which(PROGRAM, path=sysconfig.get_path("scripts")) or shutil.which(PROGRAM)
    if program is None:
        raise InvalidInput(f"{PROGRAM} is not installed. Install Headwater again, with its dependencies.")
    folder = TemporaryDirectory(prefix="headwater-tpch-")
    command = [program, "parquet", "--scale-factor", SCALE, "--output-dir", folder.name]
    subprocess.run(command, check=True, capture_output=True)
    # In order of date, so that a case reads only its own stretch.
    with duckdb.connect(config={"threads": 1}) as connection:
        lines = connection.read_parquet(f"{folder.name}/lineitem.parquet")
        orders = connection.read_parquet(f"{folder.name}/orders.parquet").select("o_orderkey, o_orderdate")
        dated = lines.join(orders, "l_orderkey = o_orderkey").select("* exclude (l_comment, o_orderkey)")
        in_order = dated.order("o_orderdate, l_orderkey, l_linenumber")
        in_order.write_parquet(f"{folder.name}/lines.parquet", row_group_size=20_000)
    return folder
