"""A trail is a track's stretch through one sector: a head and its followers. A cluster on no track is a lone head."""

from typing import NamedTuple

import numpy as np

from driftline import I32, U8, Run, atomic_max, compact, kernel, prefetch, scan
from driftline.tpc.compression.ordering import canonical_order
from driftline.tpc.compression.records import AHEAD, Extent
from driftline.tpc.tables import TrackHits

MAX_FOLLOWERS = 1023  # bounds the work of one item


class Trails(NamedTuple):
    order: I32
    """Clusters in the stream's order: the heads, in canonical order, and then each head's followers."""
    first_follower: I32
    """For each head, counted from the end of the heads; and then the number of followers."""


class Ties(NamedTuple):
    """By cluster, except `members`, which lists each track's own clusters from its first hit's place on."""

    claim: I32
    is_head: I32
    n_followers: I32
    first_member: I32
    members: I32


@kernel
def start_alone(cluster: int, ties: Ties) -> None:
    ties.claim[cluster], ties.is_head[cluster], ties.n_followers[cluster] = 0, 1, 0


@kernel
def claim_clusters(hit: int, hits: TrackHits, ties: Ties) -> None:
    """A cluster that several tracks share goes to the last."""
    prefetch(ties.claim, hits.cluster[min(hit + AHEAD, len(hits.cluster) - 1)])
    atomic_max(ties.claim, hits.cluster[hit], hit)


def first_hit_of(hits: TrackHits, track: int) -> int:
    low, high = 0, len(hits.track)
    while low < high:
        middle = (low + high) >> 1
        if hits.track[middle] < track:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def cut_trails(track: int, hits: TrackHits, sector: U8, ties: Ties) -> None:
    first = first_hit_of(hits, track)
    head, member = -1, first
    for hit in range(first, first_hit_of(hits, track + 1)):
        coming = hits.cluster[min(hit + AHEAD, len(hits.cluster) - 1)]
        prefetch(ties.claim, coming)
        prefetch(ties.is_head, coming)
        prefetch(sector, coming)
        cluster = int(hits.cluster[hit])
        if ties.claim[cluster] != hit:
            continue
        if head >= 0 and sector[cluster] == sector[head] and ties.n_followers[head] < MAX_FOLLOWERS:
            ties.members[member], ties.is_head[cluster] = cluster, 0
            ties.n_followers[head] += 1
            member += 1
        else:
            head, ties.first_member[cluster] = cluster, member


@kernel
def count_followers(trail: int, heads: I32, ties: Ties, counts: I32) -> None:
    counts[trail] = ties.n_followers[heads[trail]]


@kernel
def list_trails(trail: int, heads: I32, ties: Ties, trails: Trails) -> None:
    head, first = heads[trail], trails.first_follower[trail]
    trails.order[trail] = head
    for follower in range(trails.first_follower[trail + 1] - first):
        trails.order[len(heads) + first + follower] = ties.members[ties.first_member[head] + follower]


async def find_trails(run: Run, records: I32, extent: Extent, sector: U8, hits: TrackHits) -> Trails:
    """Put every cluster on exactly one trail."""
    count, n_hits = len(sector), len(hits.track)
    ties = Ties(*(run.empty(length, np.int32) for length in (count, count, count, count, n_hits)))
    run.launch(start_alone, count, ties)
    run.launch(claim_clusters, n_hits, hits, ties)
    run.launch(cut_trails, await run.count(hits.track) + 1 if n_hits else 0, hits, sector, ties)
    listed, n_heads = compact(run, ties.is_head)
    heads = await canonical_order(run, records, listed.part(0, await run.count(n_heads)), extent)
    run.release(listed, n_heads)
    counts = run.empty(len(heads), np.int32)
    run.launch(count_followers, len(heads), heads, ties, counts)
    trails = Trails(run.empty(count, np.int32), scan(run, counts))
    run.launch(list_trails, len(heads), heads, ties, trails)
    run.release(heads, counts, *ties)
    return trails
