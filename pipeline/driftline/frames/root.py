"""ROOT files: a TTree or an RNTuple."""

from collections.abc import Iterator, Sequence
from typing import Any

import awkward as ak
import numpy as np
import uproot
from numpy.typing import NDArray

from driftline.errors import FrameError
from driftline.frames.root_guards import GuardedFile
from driftline.frames.source import Allowance, Chunk, Jagged, blaming_file, entries_per_chunk, listing, not_numbers

_TREES = ("TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple")


class RootSource:
    """Branches are only ever looked up by name: uproot would evaluate an expression, or a tree's alias, as Python."""

    def __init__(self, file: memoryview, allowance: Allowance, tree: str | None) -> None:
        self._allowance = allowance
        with blaming_file("ROOT"):
            self._file = GuardedFile(file, allowance)
            with self._file.metered():
                self._tree = _only_tree(self._file.root_directory, tree)
                self._is_ttree = isinstance(self._tree, uproot.TTree)
                self._branches = {name: branch for name, branch in self._tree.iteritems() if not branch.keys()}
        self.names: Sequence[str] = list(self._branches)

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        branches = {name: self._branches[name] for name in names}
        with blaming_file("ROOT"):
            with self._file.metered():
                entries = self._tree.num_entries
                sizes = list(
                    map(_branch_bytes, names, branches.values()) if self._is_ttree else self._field_bytes(names)
                )
            self._allowance.require(max(sum(sizes), entries))
            step = entries_per_chunk(entries, max(sizes) // 4)
            for start in range(0, max(entries, 1), step):
                with self._file.metered():
                    span = {"entry_start": start, "entry_stop": start + step}
                    chunk = {name: _values(name, branch.array(**span)) for name, branch in branches.items()}
                yield chunk

    def _field_bytes(self, names: Sequence[str]) -> Iterator[int]:
        ntuple = self._tree
        for name in names:
            fields = {ntuple.field_records[(field := self._branches[name].field_id)].source_field_id or field, field}
            while not fields >= (parents := {ntuple.field_records[field].parent_field_id for field in fields}):
                fields |= parents
            columns = [column for column in ntuple.column_records if column.field_id in fields]
            yield sum(
                page.num_elements * max(column.nbits, 32) // 8
                for cluster in ntuple.page_link_list
                for column in columns
                if column.idx < len(cluster)
                for page in cluster[column.idx].pages
            )


def _only_tree(directory: Any, wanted: str | None) -> Any:
    trees = list(dict.fromkeys(directory.keys(cycle=False, filter_classname=_TREES)))
    if wanted in trees or (wanted is None and len(trees) == 1):
        return directory[wanted or trees[0]]
    if not trees:
        raise FrameError(f"the ROOT file has no TTree or RNTuple; its keys are {listing(directory.keys(cycle=False))}")
    raise FrameError(f"the ROOT file's trees are {listing(trees)}; pick one with --tree (file.tree)")


def _branch_bytes(name: str, branch: Any) -> int:
    items = getattr(branch.interpretation, "content", branch.interpretation)
    if not isinstance(items, uproot.interpretation.numerical.Numerical):
        raise not_numbers(name, branch.typename)
    return max(0, int(branch.uncompressed_bytes), int(branch.member("fBasketBytes").clip(0).sum()))


def _values(name: str, array: Any) -> NDArray[Any] | Jagged:
    if array.fields or array.ndim > 2:
        raise not_numbers(name, array.type.content)
    if array.ndim == 1:
        return np.asarray(array)
    return Jagged(np.asarray(ak.num(array)), np.asarray(ak.flatten(array)))
