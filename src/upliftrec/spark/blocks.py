"""`Blocks` on a cluster: one block of users in each partition of an RDD."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from functools import partial, reduce
from operator import itemgetter
from typing import Any, Self, TypeVar

from pyspark import RDD, Broadcast, SparkContext, StorageLevel, cloudpickle
from pyspark.sql import DataFrame

from upliftrec._native.blocks import Blocks, add
from upliftrec.spark.frames import task_threads

B = TypeVar("B")
R = TypeVar("R")
S = TypeVar("S")

_FAN_IN = 4
"""The most statistics that a task, or the driver, holds at once. Each has a row for every item."""
_PASSES_PER_CHECKPOINT = 5


class Workspace:
    """Holds what a fit keeps on the cluster, and releases it however the fit ends."""

    def __init__(self, context: SparkContext) -> None:
        self._context = context
        self._is_reliable = context.getCheckpointDir() is not None
        self._kept: list[RDD[Any]] = []
        self._sent: list[Broadcast[bytes]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for rdd in self._kept:
            if rdd.is_cached:
                rdd.unpersist()
        for function in self._sent:
            function.destroy()

    def send(self, function: Callable[[B], R]) -> Callable[[B], R]:
        """A light stand-in for a function whose arguments hold the shared state."""
        self._sent.append(self._context.broadcast(cloudpickle.dumps(function)))
        return partial(_call, self._sent[-1])

    def keep(self, rdd: RDD[R]) -> RDD[R]:
        """Store an RDD when it is first computed, and cut its lineage, which grows with each pass.

        Given a checkpoint folder, a lost executor costs a few passes. Otherwise it ends the fit.
        """
        # The heap is left for passing blocks to Python. The page cache holds as many as fit.
        rdd.persist(StorageLevel.DISK_ONLY)
        if not self._is_reliable:
            rdd.localCheckpoint()
        elif len(self._kept) % _PASSES_PER_CHECKPOINT == 0:
            rdd.checkpoint()
        self._kept.append(rdd)
        return rdd

    def outlast(self, frame: DataFrame) -> DataFrame:
        """The same rows, computed now, and in need of nothing that this workspace holds."""
        return frame.checkpoint() if self._is_reliable else frame.localCheckpoint()


class SparkBlocks(Blocks[B]):
    def __init__(self, pairs: RDD[tuple[B, Any]], workspace: Workspace) -> None:
        self.pairs = workspace.keep(pairs)
        """Each block, and whatever was made with it: its users' ids, or a step's statistics."""
        self._workspace = workspace

    def map(self, make: Callable[[B], R]) -> Blocks[R]:
        sent = self._workspace.send(make)
        made = SparkBlocks(self.pairs.map(lambda pair: (sent(pair[0]), None)), self._workspace)
        made.pairs.count()  # Now, before an update drops the blocks that these are made of.
        return made

    def sum(self, measure: Callable[[B], S]) -> S:
        return _total(self.pairs.keys().map(self._workspace.send(measure)))

    def sum_pairs(self, measure: Callable[[tuple[B, Any]], S]) -> S:
        return _total(self.pairs.map(self._workspace.send(measure)))

    def update(self, step: Callable[[B], S]) -> S:
        # A task changes its own copy of a block, so a retry starts from the same state.
        sent, old = self._workspace.send(step), self.pairs
        self.pairs = self._workspace.keep(old.map(lambda pair: (pair[0], sent(pair[0]))))
        total = _total(self.pairs.values())
        old.unpersist()
        return total


def _call(function: Broadcast[bytes], block: Any) -> Any:
    call = pickle.loads(function.value)
    with task_threads():
        return call(block)


def _total(statistics: RDD[S]) -> S:
    """Add up a tree in the order of the partitions. `treeReduce` adds in the order of arrival,
    which would change the last digits from run to run.
    """
    count = statistics.getNumPartitions()
    numbered = statistics.mapPartitionsWithIndex(lambda k, parts: ((k, x) for x in parts))
    while count > _FAN_IN:
        count = -(-count // _FAN_IN)
        numbered = numbered.partitionBy(count, lambda k: k // _FAN_IN)
        numbered = numbered.mapPartitionsWithIndex(_add_in_order)
    return next(_add_in_order(0, numbered.collect()))[1]


def _add_in_order(index: int, numbered: Iterable[tuple[int, S]]) -> Iterator[tuple[int, S]]:
    if parts := [part for _, part in sorted(numbered, key=itemgetter(0))]:
        yield index, reduce(add, parts)
