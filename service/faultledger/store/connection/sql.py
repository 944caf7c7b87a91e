"""Runs SQLAlchemy Core statements on the connections of `database`.

SQLAlchemy's own engines are not used for this: a query must share its connection, and at times its transaction, with
the hand-written write paths and with COPY, and callers tell failures apart by psycopg's error classes.
"""

from functools import cached_property
from typing import Any, TypeVar

from psycopg import Cursor
from psycopg.rows import TupleRow, class_row
from sqlalchemy import (
    BindParameter,
    ClauseElement,
    ColumnElement,
    Float,
    Interval,
    Select,
    any_,
    bindparam,
    cast,
    extract,
    func,
    literal,
    select,
)
from sqlalchemy.dialects.postgresql import JSON
from sqlalchemy.dialects.postgresql.base import PGCompiler, PGDialect

from faultledger.store.connection.database import AsyncConnection, Connection

T = TypeVar("T")
Expression = ColumnElement[Any]


class _Compiler(PGCompiler):
    def visit_bindparam(self, bindparam: BindParameter[Any], *args: Any, **options: Any) -> Any:
        # Constants are spelled out, since a prepared plan can use a partial index only for a value that it can see.
        options["literal_binds"] = not bindparam.required
        return super().visit_bindparam(bindparam, *args, **options)  # type: ignore[no-untyped-call]


class _Dialect(PGDialect):
    statement_compiler = _Compiler


_DIALECT = _Dialect(paramstyle="pyformat")  # type: ignore[no-untyped-call]


class Query:
    """A statement, built at import and compiled once. Each `bindparam` in it is a keyword argument of these methods.

    Values and rows pass through psycopg alone, with no conversion by SQLAlchemy's types. With `prepare=False` Postgres
    plans each run afresh, for the values given.
    """

    def __init__(self, statement: ClauseElement, *, binary: bool = False, prepare: bool | None = None) -> None:
        self._statement = statement
        self._options: dict[str, Any] = {"binary": binary, "prepare": prepare}

    @cached_property
    def sql(self) -> str:
        return str(self._statement.compile(dialect=_DIALECT))

    def run(self, connection: Connection, /, **values: Any) -> Cursor[TupleRow]:
        return connection.execute(self.sql, values, **self._options)

    def value(self, connection: Connection, /, **values: Any) -> Any:
        """The first column of the first row, or None if there is no row."""
        row = self.run(connection, **values).fetchone()
        return row[0] if row else None

    def objects(self, connection: Connection, kind: type[T], /, **values: Any) -> list[T]:
        """A `kind` for each row, which is given the columns by name."""
        return connection.cursor(row_factory=class_row(kind)).execute(self.sql, values, **self._options).fetchall()

    async def run_async(self, connection: AsyncConnection, /, **values: Any) -> None:
        await connection.execute(self.sql, values, **self._options)

    async def rows_async(self, connection: AsyncConnection, /, **values: Any) -> list[TupleRow]:
        return await (await connection.execute(self.sql, values, **self._options)).fetchall()


CLUSTER: BindParameter[str] = bindparam("cluster")

# A write with this among its conditions does not wait for the disk. A crash may lose it.
UNFLUSHED = func.set_config("synchronous_commit", "off", True).column_valued("synchronous_commit") == "off"

_SET_LOCAL = Query(select(func.set_config(bindparam("name"), bindparam("value"), True)))


def set_local(connection: Connection, name: str, value: str) -> None:
    """Changes a setting until the transaction ends."""
    _SET_LOCAL.run(connection, name=name, value=value)


def interval(text: str) -> Expression:
    return cast(literal(text), Interval)


def seconds(span: Expression) -> Expression:
    return cast(extract("epoch", span), Float)


def micros(time: Expression) -> Expression:
    return func.ledger.to_micros(time)


def utf8(text: Expression) -> Expression:
    """As bytes, for JSON that is passed on without being decoded. Every connection's encoding is UTF-8."""
    return func.textsend(text)


def json_field(text: Expression, name: str) -> Expression:
    return cast(text, JSON).op("->>")(literal(name))


def among(column: Expression, rows: Select[Any]) -> Expression:
    """Like IN, but the rows are found first and then looked up by index: the planner cannot make it a join."""
    return column == any_(func.array(rows.scalar_subquery()))
