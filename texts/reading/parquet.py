"""Parquet files, as data hubs keep them."""

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ..errors import InputError
from ..text import name_key, quoted
from .tables import MAX_ROWS, Record, Row, Wanted, cell_text, record, too_many_rows

if TYPE_CHECKING:
    from pyarrow.parquet import ParquetFile

MAX_UNPACKED_BYTES = 128 * 2**20
MAX_VALUES = 10 * MAX_ROWS

_MOST_ROWS_A_BATCH = 4096
_LONGEST_LISTED_LABEL = 256


def read_parquet(data: bytes, wanted: Wanted) -> list[Record]:
    try:
        import pyarrow
        from pyarrow.parquet import ParquetFile
    except ModuleNotFoundError:
        raise InputError(
            "It is Parquet, which needs pyarrow. In Edgewit's folder, run: pip install '.[parquet]'"
        ) from None
    try:
        file = ParquetFile(pyarrow.BufferReader(data))
        names = file.schema_arrow.names
        columns = {role: names[at] for role, at in wanted.locate(Row("Its schema", names)).items()}
        classes = _class_names(file, columns.get("label"), wanted)
        positions = {role: at for at, role in enumerate(columns)}
        records = []
        for number, values in enumerate(_rows(data, file, columns), 1):
            cells = [
                _label_cell(value, classes) if role == "label" else cell_text(value)
                for role, value in zip(columns, values, strict=True)
            ]
            if any(cells):
                records.append(record(Row(f"Row {number}", cells), positions))
    except InputError:
        raise
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError):
        raise InputError("It is a damaged Parquet file. Download or export it again.") from None
    return records


def _rows(data: bytes, file: "ParquetFile", columns: dict[str, str]) -> Iterator[tuple[Any, ...]]:
    """Stated sizes count a repeated value once, so the rows are also measured as they are unpacked."""
    import pyarrow
    from pyarrow.parquet import ParquetFile

    names = list(columns.values())
    lists = [name for role, name in columns.items() if _is_list(file.schema_arrow.field(name), role)]
    paths = [file.schema.column(at).path for at in range(len(file.schema))]
    leaves = [path for path in paths if path not in names and path.rsplit(".", 2)[0] in lists]
    groups = [file.metadata.row_group(at) for at in range(file.num_row_groups)]
    if max(file.metadata.num_rows, sum(group.num_rows for group in groups)) > MAX_ROWS:
        raise too_many_rows()
    if sum(group.total_byte_size for group in groups) > MAX_UNPACKED_BYTES:
        raise _too_large()
    # Damaged column metadata ends the process in `column()`, but is an ordinary error in a scan.
    file.scan_contents(names)
    used = [at for at, path in enumerate(paths) if path in names or path in leaves]
    chunks = [group.column(at) for group in groups for at in used]
    sizes = [chunk.total_uncompressed_size for chunk in chunks]
    if sum(sizes) > MAX_UNPACKED_BYTES or sum(chunk.num_values for chunk in chunks) > MAX_VALUES:
        raise _too_large()
    rows_a_batch = min(_MOST_ROWS_A_BATCH, MAX_UNPACKED_BYTES // max([1, *sizes]))
    file = ParquetFile(pyarrow.BufferReader(data), read_dictionary=leaves)
    characters = 0
    for batch in file.iter_batches(rows_a_batch, columns=names, use_threads=False):
        batch.validate(full=True)
        for name in lists:
            _check_listed(batch[name].flatten())
        for row in zip(*(batch[name].to_pylist() for name in names), strict=True):
            characters += sum(len(str(value)) for value in row)
            if characters > MAX_UNPACKED_BYTES:
                raise _too_large()
            yield row


def _is_list(field: Any, role: str) -> bool:
    """Refuses any other nesting, and raw bytes."""
    from pyarrow import types

    kind = field.type
    is_list = role == "label" and (types.is_list(kind) or types.is_large_list(kind))
    if is_list or types.is_dictionary(kind):
        kind = kind.value_type
    if types.is_nested(kind) or "binary" in str(kind):
        raise InputError(
            f"The column {quoted(field.name)} holds {quoted(field.type)}, where one {role} belongs. "
            "Choose another column, or save it as strings."
        )
    return is_list


def _check_listed(values: Any) -> None:
    """One row's list could repeat a long string millions of times."""
    from pyarrow import types

    distinct = values.dictionary.to_pylist() if types.is_dictionary(values.type) else []
    if any(len(str(value)) > _LONGEST_LISTED_LABEL for value in distinct):
        raise InputError("Its lists hold long texts, where labels belong. Choose another --label-column.")


def _class_names(file: "ParquetFile", column: str | None, wanted: Wanted) -> dict[int, str]:
    """Hugging Face stores a class as a number, and its name in the schema. A run may use either."""
    try:
        feature = json.loads(file.schema_arrow.metadata[b"huggingface"])["info"]["features"][column]
        feature = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        names = list(map(str, feature["names"]))
    except (TypeError, LookupError, ValueError, AttributeError, RecursionError):
        return {}
    known = set(map(name_key, wanted.labels or ()))
    if known & {"0", "1"} and known.isdisjoint(map(name_key, names)):
        names = list(map(str, range(len(names))))
    return {-1: "[]", **dict(enumerate(names))}  # -1 marks a row whose label is withheld


def _label_cell(value: Any, classes: dict[int, str]) -> str:
    if isinstance(value, list):
        return json.dumps([_label_cell(item, classes) for item in value])
    return classes.get(value) or cell_text(value)


def _too_large() -> InputError:
    return InputError(
        f"It unpacks to more than {MAX_UNPACKED_BYTES // 2**20} MiB or {MAX_VALUES:,} values. Split it."
    )
