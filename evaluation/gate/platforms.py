"""How each warehouse spells its types and quotes its names."""

from typing import Literal

from msgspec import Struct

Role = Literal["id", "count", "measure", "category"]


class Types(Struct, frozen=True):
    usual: str
    wider: str
    # Each loses values, or breaks a reader.
    incompatible: tuple[str, ...]


class Platform(Struct, frozen=True):
    quotes: str
    id: str
    count: Types
    measure: Types
    category: Types

    def types(self, role: Role) -> Types:
        return Types(self.id, self.id, ()) if role == "id" else getattr(self, role)

    def quoted(self, name: str) -> str:
        return ".".join(f"{self.quotes[0]}{part}{self.quotes[1]}" for part in name.split("."))


PLATFORMS = {
    "postgres": Platform(
        '""',
        "int8",
        Types("int4", "int8", ("int2", "text")),
        Types("numeric(12,2)", "numeric(18,4)", ("numeric(12,0)", "int4", "text")),
        Types("varchar(64)", "text", ("varchar(8)", "int4", "jsonb")),
    ),
    "redshift": Platform(
        '""',
        "bigint",
        Types("integer", "bigint", ("smallint", "boolean")),
        Types("real", "double precision", ("integer", "character varying(32)")),
        Types("character varying(64)", "character varying(256)", ("character varying(8)", "super")),
    ),
    "snowflake": Platform(
        '""',
        "NUMBER(38,0)",
        Types("NUMBER(10,0)", "NUMBER(38,0)", ("NUMBER(4,0)", "VARCHAR(16777216)")),
        Types("NUMBER(12,2)", "NUMBER(38,4)", ("NUMBER(12,0)", "VARIANT")),
        Types("VARCHAR(64)", "VARCHAR(16777216)", ("VARCHAR(8)", "NUMBER(38,0)")),
    ),
    "bigquery": Platform(
        "``",
        "INT64",
        Types("INT64", "NUMERIC", ("BOOL", "STRING")),
        Types("NUMERIC", "BIGNUMERIC", ("INT64", "STRING")),
        Types("STRING(64)", "STRING", ("STRING(8)", "BYTES")),
    ),
    "mysql": Platform(
        "``",
        "BIGINT",
        Types("INTEGER", "BIGINT", ("TINYINT", "VARCHAR(length=32)")),
        Types("DECIMAL(precision=12, scale=2)", "DECIMAL(precision=18, scale=2)", ("DECIMAL(precision=6, scale=2)",)),
        Types("VARCHAR(length=64)", "TEXT", ("VARCHAR(length=8)", "INTEGER")),
    ),
    "mssql": Platform(
        "[]",
        "BIGINT",
        Types("INT", "BIGINT", ("SMALLINT", "BIT")),
        Types("DECIMAL(12,2)", "DECIMAL(19,4)", ("INT", "NVARCHAR(32)")),
        Types("NVARCHAR(64)", "NVARCHAR(MAX)", ("NVARCHAR(8)", "UNIQUEIDENTIFIER")),
    ),
    "databricks": Platform(
        "``",
        "bigint",
        Types("int", "bigint", ("smallint", "string")),
        Types("float", "double", ("int", "array<float>")),
        Types("varchar(64)", "string", ("varchar(8)", "struct<code:string>")),
    ),
}
