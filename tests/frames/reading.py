"""Reading a file's content as the TPC chain would."""

import io

import numpy as np

from driftline.frames.options import FileOptions
from driftline.frames.reading import read_batches
from driftline.frames.schema import Column, Schema


def _schema(name, required, optional):
    names = {**dict.fromkeys(required.split(), False), **dict.fromkeys(optional.split(), True)}
    return Schema(name, {column: Column(np.dtype("f4"), "", optional) for column, optional in names.items()})


SCHEMAS = [_schema("clusters", "pad time", "event"), _schema("points", "x y z", "charge event")]


def batches(content, limit=None, **options):
    content = content.encode() if isinstance(content, str) else content
    return list(read_batches(content, SCHEMAS, FileOptions.parse(options), limit))


def read(content, limit=None, **options):
    (batch,) = batches(content, limit, **options)
    return {name: values.tolist() for name, values in batch.rows.columns.items()}


def written(write):
    """What a function writes to a file, which it may close."""

    class File(io.BytesIO):
        def close(self):
            pass

    write(file := File())
    return file.getvalue()
